"""Two real gateways behind vllm-router."""

import subprocess
from contextlib import ExitStack, suppress

import httpx2
import pytest

from benchmarks.serving import free_port
from tests.support.server import events, joined, serve, user, wait_until

ROUTE = "/v1/chat/completions"


@pytest.fixture
def cluster(tmp_path_factory, clients, tiny_gguf):
    with ExitStack() as stack:
        models, port = [{"id": "tiny", "source": tiny_gguf, "threads": 1}], free_port()
        folders, env = (
            [tmp_path_factory.mktemp("replica") for _ in "ab"],
            {"GATEWAY_API_KEY": "key"},
        )
        replicas = [stack.enter_context(serve(folder, models, env=env)) for folder in folders]
        command = [clients / "bin/vllm-router", "--policy", "cache_aware", "--host", "127.0.0.1"]
        command += ["--port", str(port), "--prometheus-host", "127.0.0.1"]
        command += ["--prometheus-port", str(free_port()), "--cb-failure-threshold", "2"]
        router = subprocess.Popen([*command, "--worker-urls", *(each.url for each in replicas)])
        stack.callback(router.wait)
        stack.callback(router.kill)
        http = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60))
        http.headers["authorization"] = "Bearer key"
        for replica in replicas:
            replica.use_key("key")

        def ready():
            with suppress(httpx2.TransportError):
                return http.get("/health").is_success

        wait_until(ready, 90)
        yield http, replicas


def test_fields_pass_through_and_a_dead_replica_is_survived(cluster):
    http, replicas = cluster
    body = {"model": "tiny", "messages": user("A long question. " * 20), "max_tokens": 8}
    greedy = replicas[0].text(**body, temperature=0)
    body |= {"sampling_threshold": 0.9, "preferred_backend": "cuda"}

    *chunks, last = events(http.post(ROUTE, json=body | {"stream": True}).text.split("\n"))
    assert (joined(chunks), last) == (greedy, "[DONE]")
    assert {(c["meta"]["backend"], c["meta"]["preferred_backend"]) for c in chunks} == {
        ("cpu", "cuda")
    }

    before = [each.metric("gateway_completion_tokens_total") for each in replicas]
    for _ in range(4):
        assert http.post(ROUTE, json=body).json()["usage"]["prompt_tokens_details"]["cached_tokens"]
    after = [each.metric("gateway_completion_tokens_total") for each in replicas]
    (favourite,) = [r for r, a, b in zip(replicas, before, after, strict=True) if a != b]

    favourite.process.kill()
    for _ in range(6):
        assert http.post(ROUTE, json=body).json()["choices"][0]["message"]["content"] == greedy
