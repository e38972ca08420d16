"""As much of the Hugging Face hub as its client needs, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "owner/model"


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
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", _digest(body))
        self.send_header("x-repo-commit", commit)
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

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
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
