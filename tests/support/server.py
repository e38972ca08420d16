"""A real `gateway serve` process on loopback."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

from tests.support.forked import ForkedCommand

PLUGINS = Path(__file__).with_name("plugins")
HELLO = [{"role": "user", "content": "Hello"}]


def user(content):
    return [{"role": "user", "content": content}]


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


def admin(server, path, method="POST", **body):
    """Call a route under /admin, which must succeed."""
    headers = bearer("boss")
    response = server.http.request(method, f"/admin/{path}", json=body or None, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+", log.read_text())

        self.url = wait_until(address, 120)[0]
        # Each client would otherwise spend 30 ms on certificates.
        self.http = httpx2.Client(base_url=self.url, timeout=120, verify=False)
        self.sdk = self._sdk(_strict_response_validation=True)
        # Strictly, the SDK refuses the base64 that it asks for, and a user's role in a stored list.
        self.lax_sdk = self._sdk()

    def _sdk(self, **options):
        options |= {"api_key": "unused", "max_retries": 0}
        client = openai.DefaultHttpxClient(verify=False)
        return openai.OpenAI(base_url=f"{self.url}/v1", http_client=client, **options)

    def post(self, **body):
        return self.http.post("/v1/chat/completions", json={"messages": HELLO} | body)

    def chat(self, **body):
        response = self.post(**body)
        assert response.status_code == 200, response.text
        return response.json()

    def text(self, **body):
        return self.chat(**body)["choices"][0]["message"]["content"]

    def chunks(self, **body):
        response = self.post(stream=True, **body)
        assert response.status_code == 200, response.text
        *chunks, last = events(response.text.split("\n"))
        assert last == "[DONE]"
        return chunks

    def open_stream(self, **body):
        body = {"messages": HELLO, "stream": True} | body
        return self.http.stream("POST", "/v1/chat/completions", json=body)

    def sessions(self, model=None):
        sessions = self.http.get("/v1/sessions").json()["data"]
        return [session for session in sessions if model in (None, session["model"])]

    def loaded(self):
        return [each["model"] for each in self.sessions() if each["state"] == "loaded"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def use_key(self, key):
        self.http.headers["authorization"] = f"Bearer {key}"
        self.sdk.api_key = key

    def occupancy(self, model):
        return [(each["running"], each["waiting"]) for each in self.sessions(model)]


def events(lines):
    for line in lines:
        if line.startswith("data: "):
            yield line[6:] if line == "data: [DONE]" else json.loads(line[6:])


def joined(chunks, field="content", index=0):
    choices = (choice for chunk in chunks for choice in chunk["choices"])
    return "".join(each["delta"].get(field) or "" for each in choices if each["index"] == index)


def write_config(folder, models, **settings):
    path, models = folder / "models.json", list(map(_without_probe, models))
    path.write_text(json.dumps({"version": 1, "models": models, **settings}, default=str))
    return path


@contextmanager
def _serving(process, log):
    try:
        server = Server(process, log)
        with server.http, server.sdk, server.lax_sdk:
            yield server
    finally:
        process.terminate()
        process.wait(60)


def run_server(command, folder, env=None):
    log, env = folder / "server.log", os.environ | (env or {})
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--port", "0"], cwd=folder, env=env, stdout=output, stderr=output
        )
    return _serving(process, log)


def serve(folder, models, *, env=None, flags=(), **settings):
    write_config(folder, models, **settings)
    paths = os.pathsep.join([str(PLUGINS), str(Path(__file__).parents[2])])  # this checkout's code
    env = os.environ | {"PYTHONPATH": paths, **(env or {})}
    (log := folder / "server.log").write_text("")
    arguments = ["serve", *flags, "--port", "0"]
    return _serving(ForkedCommand(arguments, cwd=folder, env=env, log=log), log)


def _without_probe(entry):
    """The search for devices takes a process of its own. `"backends": None` asks for it."""
    return entry if "engine" in entry or "rpc_servers" in entry else {"backends": ["cpu"]} | entry


def echo_entry(folder, model_id, entry=None, **behaviour):
    """An entry for the test engine, whose source file says how it behaves."""
    source = folder / f"{model_id}.echo"
    source.write_text(json.dumps(behaviour))
    return {"id": model_id, "engine": "echo", "source": source, **(entry or {})}


def error_of(response, status, **expected):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    extra = {"flagged"} if error["code"] == "content_filter" else set()
    assert set(error) == {"message", "type", "param", "code", *extra}
    assert {key: error[key] for key in expected} == expected
    return error["message"]
