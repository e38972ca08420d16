import os
import signal

from gateway import GatewayError
from gateway.sessions.backoff import setback
from tests.support.server import (
    echo_entry,
    error_of,
    events,
    joined,
    serve,
    user,
    wait_until,
    write_config,
)


def test_the_wait_doubles_to_a_bound_and_is_forgotten():
    last, waits = None, []
    for _ in range(10):
        now = last.until if last else 0
        last = setback(GatewayError("died"), last, now)
        waits.append(last.until - now)
    assert waits == [0, 0, 0, 1, 2, 4, 8, 16, 30, 30]
    assert setback(GatewayError("died"), last, last.until + 61).failures == 1


def test_a_hung_worker_is_killed_and_replaced(tmp_path):
    with serve(tmp_path, [echo_entry(tmp_path, "a", step_seconds=0.01)], hang_seconds=2) as server:
        with server.open_stream(messages=user("a" * 9999)) as stream:
            os.kill(server.sessions()[0]["pid"], signal.SIGSTOP)
            assert "no sign of life" in list(events(stream.iter_lines()))[-1]["error"]["message"]
        assert server.text() == "Hello"
        assert server.metric("gateway_worker_restarts_total", model="a", backend="metal") == 1


def test_a_worker_that_keeps_dying_is_left_alone_for_a_while(tmp_path):
    with serve(tmp_path, [echo_entry(tmp_path, "a", {"backends": ["cpu"]}, aborts=True)]) as server:
        for _ in range(12):
            error_of(server.post(), 500, code="model_load_failed")
        loads = (tmp_path / "a.loads").read_text().count("cpu")
        assert 4 <= loads < 12
        echo_entry(tmp_path, "a")
        assert server.http.post("/v1/models/a/load").json()["state"] == "loaded"


def test_a_failed_gpu_load_falls_back_and_says_so(tmp_path):
    with serve(tmp_path, [echo_entry(tmp_path, "a", fails_on=["metal"])]) as server:
        assert [server.chat(preferred_backend="metal")["backend"] for _ in range(3)] == ["cpu"] * 3
        assert "metal is out of memory" in server.log.read_text()
    assert (tmp_path / "a.loads").read_text() == "metal\ncpu\n"


def test_an_unreachable_rpc_server_gives_an_honest_fallback(tmp_path, tiny_gguf):
    entry = {"id": "a", "source": tiny_gguf, "rpc_servers": ["127.0.0.1:1"]}
    with serve(tmp_path, [entry, entry | {"id": "b", "backends": ["rpc"]}]) as server:
        assert server.chat(model="a", max_tokens=1)["backend"] != "rpc"
        assert "RPC" in error_of(server.post(model="b"), 500, code="model_load_failed")


def test_sigterm_drains(tmp_path):
    with serve(tmp_path, [echo_entry(tmp_path, "a", step_seconds=0.01)]) as server:
        with server.open_stream(messages=user("a" * 150)) as stream:
            server.process.terminate()
            wait_until(lambda: server.http.get("/health").json() == {"status": "draining"})
            assert server.http.get("/health").status_code == 503
            error_of(server.post(), 503, code="draining")
            *chunks, last = events(stream.iter_lines())
        assert (joined(chunks), last) == ("a" * 150, "[DONE]")
        assert server.process.wait(30) == 0


def test_what_outlasts_the_drain_ends_in_an_error(tmp_path):
    models = [echo_entry(tmp_path, "a", step_seconds=0.01)]
    with (
        serve(tmp_path, models, drain_seconds=0.1) as server,
        server.open_stream(messages=user("a" * 9999)) as stream,
    ):
        server.process.terminate()
        assert "error" in list(events(stream.iter_lines()))[-1]


def test_sighup_reloads_and_a_bad_file_changes_nothing(tmp_path):
    same, changed, added = (echo_entry(tmp_path, name) for name in ("same", "changed", "added"))
    with serve(tmp_path, [same, changed]) as server:
        server.chat(model="same"), server.chat(model="changed")
        (before,) = server.sessions("same")
        broken = {"id": "ads", "engine": "classifier", "source": "absent"}
        for count, settings in enumerate([{"mistake": 1}, {"moderation": {"model": "ads"}}], 1):
            write_config(tmp_path, [added, broken], **settings)
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda count=count: server.log.read_text().count("stays in force") == count)
            error_of(server.post(model="added"), 404)

        write_config(tmp_path, [same, changed | {"backends": ["cpu"]}, added])
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.post(model="added").is_success)
        assert server.chat(model="changed")["backend"] == "cpu"
        wait_until(lambda: len(server.sessions("changed")) == 1)
        assert server.sessions("same") == [before]


def test_no_single_requests_failure_ends_the_worker(tmp_path):
    with serve(tmp_path, [echo_entry(tmp_path, "a")], hang_seconds=2) as server:
        assert error_of(server.post(messages=user("refuse badly")), 400) == "half  a character"
        error_of(server.post(messages=user("answer badly")), 500)
        error_of(server.post(messages=user("hang")), 400, code="request_too_costly")
        assert server.text() == "Hello"
    assert (tmp_path / "a.loads").read_text() == "metal\n"


def test_new_defaults_keep_the_worker_and_a_reloads_drain_has_a_deadline(tmp_path, tiny_gguf):
    entry = {"id": "a", "source": tiny_gguf, "threads": 1}
    with (
        serve(tmp_path, [entry], drain_seconds=0.1) as server,
        server.open_stream(n=64, ignore_eos=True) as stream,
    ):
        (before,) = server.sessions()
        write_config(tmp_path, [entry | {"name": "New", "sampling": {"temperature": 0}}])
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.http.get("/v1/models/a").json()["name"] == "New")
        assert server.text(max_tokens=9, seed=1) == server.text(max_tokens=9, seed=2)
        assert [each["pid"] for each in server.sessions()] == [before["pid"]]

        write_config(tmp_path, [entry | {"context": 99}], drain_seconds=0.1)
        server.process.send_signal(signal.SIGHUP)
        assert "was stopped" in list(events(stream.iter_lines()))[-1]["error"]["message"]
        server.chat(max_tokens=1)
