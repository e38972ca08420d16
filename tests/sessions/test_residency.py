import time
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from gateway.sessions.eviction import ResidencyLimits, Resident, victims
from tests.support.server import echo_entry, error_of, events, joined, serve, user, wait_until

RESIDENTS = st.builds(Resident, st.integers(0, 9), *[st.booleans()] * 4, st.integers(0, 9))
BUDGETS = st.builds(ResidencyLimits, st.none() | st.integers(1, 4), st.none() | st.integers(1, 30))


@given(st.lists(RESIDENTS, max_size=6), RESIDENTS, BUDGETS)
def test_enough_go_and_none_in_vain(residents, newcomer, budget):
    going = victims(dict(enumerate(residents)), newcomer, budget)
    assert (going is None) != budget.holds([newcomer, *(r for r in residents if r.pinned)])
    if going is not None:
        staying = [newcomer, *(r for index, r in enumerate(residents) if index not in going)]
        assert budget.holds(staying)
        for index in going:
            assert not residents[index].pinned
            assert not budget.holds([*staying, residents[index]])


def test_the_idle_go_before_the_busy_and_the_old_before_the_new():
    residents = {
        "busy": Resident(1, busy=True, last_used=0),
        "new": Resident(1, last_used=2),
        "old": Resident(1, last_used=1),
    }
    assert victims(residents, Resident(1), ResidencyLimits(3, None)) == ["old"]
    assert victims(residents, Resident(2), ResidencyLimits(None, 3)) == ["new", "old"]


def test_memory_decides_who_stays(tmp_path):
    sizes = {"a": 4, "b": 4, "c": 4, "huge": 11}
    models = [echo_entry(tmp_path, name, memory=size * 10**9) for name, size in sizes.items()]
    with serve(tmp_path, models, memory_limit="10GB") as server:
        for model in "abac":
            server.chat(model=model)
        assert server.loaded() == ["a", "c"]
        message = error_of(server.post(model="huge"), 500, code="model_too_large")
        assert "11.0 GB" in message
        assert "10.0 GB" in message
        assert server.chat(model="a", preferred_backend="cpu")["backend"] == "metal"
        assert server.loaded() == ["a", "c"]
    assert not (tmp_path / "huge.loads").exists()


def test_a_busy_model_is_drained_and_two_that_take_turns_both_run(tmp_path):
    models = [echo_entry(tmp_path, name, step_seconds=0.005) for name in "ab"]
    with serve(tmp_path, models, max_loaded_models=1) as server, ThreadPoolExecutor(6) as pool:
        with server.open_stream(model="a", messages=user("x" * 200)) as stream:
            answers = pool.map(lambda model: server.text(model=model), "bababababa")
            assert joined(list(events(stream.iter_lines()))[:-1]) == "x" * 200
        assert list(answers) == ["Hello"] * 10
        assert len(server.sessions()) == 1


def test_idle_models_go_and_preloaded_ones_stay(tmp_path):
    (tmp_path / "kept.hold").touch()
    models = [echo_entry(tmp_path, "idle"), echo_entry(tmp_path, "kept", {"preload": True})]
    with serve(tmp_path, models, idle_seconds=0.2) as server:
        health = server.http.get("/health")
        assert (health.status_code, health.json()) == (503, {"status": "starting"})
        (tmp_path / "kept.hold").unlink()
        wait_until(lambda: server.http.get("/health").is_success)
        server.chat(model="idle")
        wait_until(lambda: not server.sessions("idle"))
        time.sleep(0.6)
        assert server.loaded() == ["kept"]


def test_a_real_model_is_estimated_before_it_loads(tmp_path, tiny_gguf):
    sizes = {"small": 4096, "large": 10**6}
    models = [{"id": name, "source": tiny_gguf, "kv_tokens": size} for name, size in sizes.items()]
    with serve(tmp_path, models, memory_limit="500MB") as server:
        small, large = server.http.get("/v1/models").json()["data"]
        assert (small["state"], small["context"]) == ("unloaded", 4096)
        assert "chat" in small["capabilities"]
        assert large["memory"] - small["memory"] > (10**6 - 4096) * 2 * 2 * 2 * 64 * 2
        server.chat(model="small", max_tokens=1)
        error_of(server.post(model="large"), 500, code="model_too_large")
        assert server.loaded() == ["small"]


def test_idle_models_give_way_to_one_that_lacks_room(tmp_path):
    models = [echo_entry(tmp_path, name, memory=10) for name in ("oldest", "busy", "old", "new")]
    models[1] = echo_entry(tmp_path, "busy", memory=10, step_seconds=0.05)
    with serve(tmp_path, [*models, echo_entry(tmp_path, "large", shortfall=15)]) as server:
        server.chat(model="oldest")
        with server.open_stream(model="busy", messages=user("x" * 5000)):
            for name in ("old", "new", "large"):
                server.chat(model=name)
            assert server.loaded() == ["busy", "new", "large"]
