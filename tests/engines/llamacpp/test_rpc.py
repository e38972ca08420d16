"""A real second backend. It needs a build of llama.cpp with GGML_RPC."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.serving import free_port
from tests.support.gguf_models import make_mixture
from tests.support.server import events, serve, wait_until


@pytest.fixture
def remote():
    if not (build := os.environ.get("GATEWAY_TEST_RPC_BUILD")):
        pytest.skip("needs GATEWAY_TEST_RPC_BUILD: a folder with ggml-rpc-server and its libraries")
    port = free_port()
    command = [
        Path(build, "ggml-rpc-server"),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-t",
        "1",
    ]

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command) as process:
        try:
            wait_until(listening)
            yield process, f"127.0.0.1:{port}", {"LLAMA_CPP_LIB_PATH": build}
        finally:
            process.kill()


def test_the_answer_says_rpc_until_the_server_dies(tmp_path, tiny_gguf, remote):
    process, address, env = remote
    entry = {"id": "tiny", "source": tiny_gguf, "rpc_servers": [address], "threads": 1}
    with serve(tmp_path, [entry], env=env) as server:
        body = {"max_tokens": 8, "temperature": 0}
        far, near = server.chat(**body), server.chat(**body, preferred_backend="cpu")
        assert (far["backend"], far["meta"]["offloaded_layers"]) == ("rpc", 3)
        assert (near["backend"], near["choices"]) == ("cpu", far["choices"])
        assert [session["backend"] for session in server.sessions()] == ["rpc", "cpu"]

        with server.open_stream(ignore_eos=True, n=64) as stream:
            process.kill()
            assert list(events(stream.iter_lines()))[-1]["error"]["code"] == "worker_died"
        assert server.chat(**body, preferred_backend="rpc")["backend"] == "cpu"


SMALL_DEVICE = """
import os
from gateway.engines.llamacpp.devices import Device, Memory
Device.memory = lambda _: Memory(int(os.environ["FREE"]), 8)
"""


@pytest.mark.parametrize("has_experts", [False, True])
def test_a_model_that_is_too_large_is_partly_offloaded(tmp_path, tiny_gguf, remote, has_experts):
    """An RPC server offers all of its machine's memory, so the worker is told of less."""
    _, address, env = remote
    source = make_mixture(tmp_path / "mixture.gguf", tiny_gguf) if has_experts else tiny_gguf
    entry = {"id": "a", "source": str(source), "rpc_servers": [address], "threads": 1}
    entry |= {"context": 64 if has_experts else 4096, "kv_tokens": 64 if has_experts else 4096}
    script = (
        "import sys, gateway; from gateway.engines.llamacpp.adapter import LlamaCppAdapter as A"
    )
    script += "; d = A.describe_on(gateway.ModelEntry.model_validate_json(sys.argv[1]), 'rpc', id)"
    script += "; print(d.memory - d.host_memory)"
    command = [sys.executable, "-c", script, json.dumps(entry)]
    whole = int(subprocess.check_output(command, env=os.environ | env))

    (tmp_path / "sitecustomize.py").write_text(SMALL_DEVICE)
    env |= {"PYTHONPATH": str(tmp_path), "FREE": str(whole - 1000)}
    with serve(tmp_path, [entry], env=env) as server:
        body = {"max_tokens": 8, "temperature": 0, "ignore_eos": True}
        split, near = server.chat(**body), server.chat(**body, preferred_backend="cpu")
    meta = split["meta"]
    assert (meta["backend"], split["choices"]) == ("rpc", near["choices"])
    if has_experts:
        assert (meta["offloaded_layers"], meta["cpu_expert_layers"]) == (5, 2)
    else:
        assert (meta["offloaded_layers"], meta["cpu_layers"]) == (2, 1)
