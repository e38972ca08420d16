"""As much of the Hugging Face hub as its client needs, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "owner/model"
LARGE = 100_000


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server, self.path.split("?")[0]
        commit = hashlib.sha1(b"".join(hub.files.values())).hexdigest()
        hub.commits[commit] = dict(hub.files)
        commit = next((old for old in hub.commits if old in path), commit)
        files = hub.commits[commit]
        hub.asked.append(path)
        if path.startswith("/xet/"):
            return self.answer_xet(path)
        if REPOSITORY not in path:
            return self.refuse(403, "Forbidden")
        if refusal := next((hub.refusals[end] for end in hub.refusals if path.endswith(end)), None):
            return self.refuse(*refusal)
        if file := re.search(r"/resolve/[^/]+/(.+)", path):
            body = files.get(file[1])
        elif "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": _digest(data)}
                for name, data in files.items()
            ]
            body = json.dumps(listing).encode()
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": REPOSITORY, "sha": commit, "siblings": siblings}).encode()
        if body is None:
            return self.send_error(404)
        headers = {"etag": _digest(body), "x-repo-commit": commit}
        if file and hub.speaks_xet and len(body) > LARGE:
            hub.xet_files[xet_hash := hashlib.sha256(body).hexdigest()] = body
            headers |= {"x-xet-hash": xet_hash, "x-xet-refresh-route": f"{hub.url}/xet/token"}
        return self.answer(body, headers)

    def answer_xet(self, path):
        """A file is one term of one xorb, whose chunks are not compressed."""
        hub, xet_hash = self.server, path.rpartition("/")[2]
        if path == "/xet/token":
            token = {"casUrl": f"{hub.url}/xet", "accessToken": "token", "exp": 2**32}
            names = ["x-xet-cas-url", "x-xet-access-token", "x-xet-token-expiration"]
            return self.answer(
                json.dumps(token).encode(), dict(zip(names, token.values(), strict=True))
            )
        if refusal := hub.refusals.get("xet"):
            return self.refuse(*refusal)
        if not path.startswith(("/xet/v1/reconstructions/", "/xet/xorb/")):
            return self.refuse(404, "Not Found")
        data = hub.xet_files[xet_hash]
        chunks = [data[start : start + 2**16] for start in range(0, len(data), 2**16)]
        xorb = b"".join(2 * (b"\0" + len(each).to_bytes(3, "little")) + each for each in chunks)
        if path.startswith("/xet/xorb/"):
            return self.answer(xorb, status=206)
        whole = {"start": 0, "end": len(chunks)}
        place = {"url": f"{hub.url}/xet/xorb/{xet_hash}", "range": whole}
        reconstruction = {
            "offset_into_first_range": 0,
            "terms": [{"hash": xet_hash, "unpacked_length": len(data), "range": whole}],
            "fetch_info": {xet_hash: [place | {"url_range": {"start": 0, "end": len(xorb) - 1}}]},
        }
        return self.answer(json.dumps(reconstruction).encode())

    def answer(self, body, headers=None, status=200):
        self.send_response(status)
        for name, value in {"content-length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET" and len(body) > LARGE:
            self.wfile.write(body[: len(body) // 2])
            self.server.halfway()
            self.wfile.write(body[len(body) // 2 :])
        elif self.command == "GET":
            self.wfile.write(body)

    def refuse(self, status, message):
        self.send_response(status)
        self.send_header("x-error-message", message)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _digest(data):
    return hashlib.sha1(data).hexdigest()


@contextmanager
def fake_hub(files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.files, hub.asked, hub.commits = files, [], {}
        hub.refusals = {}  # by the end of a path: a status and a message
        hub.speaks_xet, hub.xet_files = False, {}
        hub.halfway = lambda: None  # is called in the middle of each large file
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
