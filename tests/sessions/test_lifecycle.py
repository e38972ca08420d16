import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.server import echo_entry, error_of, events, joined, serve, user, wait_until

ENDLESS = user("a" * 20_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lifecycle")


@pytest.fixture(scope="module")
def echo(folder):
    (folder / "damaged.gguf").write_bytes(b"GGUF" + bytes(3))
    models = [
        echo_entry(folder, "slow", step_seconds=0.01),
        echo_entry(folder, "cold"),
        echo_entry(folder, "aborts", aborts=True),
        {"id": "damaged", "source": "damaged.gguf"},
        {"id": "missing", "source": "missing.gguf"},
    ]
    with serve(folder, models) as server:
        yield server


def test_ten_first_requests_cause_one_load(echo, folder):
    with ThreadPoolExecutor(10) as pool:
        texts = [f"text {index}" for index in range(10)]
        assert list(pool.map(lambda t: echo.text(model="cold", messages=user(t)), texts)) == texts
    assert (folder / "cold.loads").read_text() == "metal\n"


def test_a_slow_load_is_a_503_with_its_progress_and_goes_on(tmp_path):
    (tmp_path / "big.hold").touch()
    with serve(tmp_path, [echo_entry(tmp_path, "big")], load_wait_seconds=0.2) as server:
        wait_until(lambda: "warming, 25%" in error_of(server.post(), 503, code="model_loading"))
        assert server.post(stream=True).headers["retry-after"]
        (tmp_path / "big.hold").unlink()
        wait_until(lambda: server.http.get("/v1/models/big").json()["state"] == "loaded")
    assert (tmp_path / "big.loads").read_text() == "metal\n"


def test_unload_drains_and_returns_once_the_worker_is_gone(echo):
    assert echo.http.post("/v1/models/slow/load").json()["state"] == "loaded"
    (session,) = echo.sessions("slow")
    with echo.open_stream(messages=user("b" * 50)) as stream:
        assert echo.http.post("/v1/models/slow/unload").json()["state"] == "unloaded"
        assert not psutil.pid_exists(session["pid"])
        assert echo.sessions("slow") == []
        assert joined(list(events(stream.iter_lines()))[:-1]) == "b" * 50


def test_a_dead_worker_fails_its_requests_and_is_replaced(echo):
    with ThreadPoolExecutor() as pool, echo.open_stream(messages=ENDLESS) as stream:
        plain = pool.submit(echo.post, messages=ENDLESS)
        wait_until(lambda: echo.occupancy("slow") == [(2, 0)])
        os.kill(echo.sessions("slow")[0]["pid"], signal.SIGKILL)
        assert "signal 9" in error_of(plain.result(), 503, code="worker_died")
        assert list(events(stream.iter_lines()))[-1]["error"]["code"] == "worker_died"
    assert echo.text() == "Hello"


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(echo, stream):
    body = json.dumps({"messages": ENDLESS, "stream": stream}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", echo.http.base_url.port)) as client:
        client.sendall(head % len(body) + body)
        wait_until(lambda: echo.occupancy("slow") == [(1, 0)])
    wait_until(lambda: echo.occupancy("slow") == [(0, 0)])


@pytest.mark.parametrize(
    ("model", "cause"),
    [("damaged", "cannot read"), ("missing", "does not exist"), ("aborts", "signal 6")],
)
def test_a_failed_load_names_the_entry_and_others_go_on(echo, model, cause):
    response = echo.post(model=model, stream=True)
    message = error_of(response, 500, code="model_load_failed")
    assert repr(model) in message
    assert cause in message
    assert response.headers["x-should-retry"] == "false"
    assert echo.text() == "Hello"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_server(tmp_path, ending):
    with serve(tmp_path, [echo_entry(tmp_path, "a")]) as server:
        server.chat()
        worker = psutil.Process(server.sessions()[0]["pid"])
        server.process.send_signal(ending)
        wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
