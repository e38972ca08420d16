"""A real second backend. It needs a build of llama.cpp with GGML_RPC."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.serving import free_port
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
