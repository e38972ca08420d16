import signal

from tests.support.server import error_of, serve, user, wait_until, write_config

STORY = user("The quick brown fox jumps over the lazy dog. " * 20)


def cached(server, messages=STORY, **body):
    usage = server.chat(messages=messages, max_tokens=2, **body)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def test_the_disk_outlives_a_swap_and_a_restart(tmp_path, tiny_gguf, tiny_hybrid):
    models = [{"id": "dense", "source": tiny_gguf}, {"id": "hybrid", **tiny_hybrid}]
    env = {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    settings = {"env": env, "cache_disk": "100MB", "max_loaded_models": 1}
    with serve(tmp_path, models, **settings) as server:
        assert cached(server, model="dense") == cached(server, model="hybrid") == 0
        assert cached(server, model="dense") > 150
        assert server.metric("gateway_cache_bytes", tier="disk")
    with serve(tmp_path, models, **settings) as server:
        assert cached(server, model="hybrid") > 150


def test_memory_is_on_by_default_and_a_reload_resizes_it(tmp_path, tiny_gguf):
    models = [{"id": "dense", "source": tiny_gguf, "parallel": 1}]
    with serve(tmp_path, models, env={"GATEWAY_DATA_DIR": str(tmp_path / "data")}) as server:
        cached(server)
        for index in range(6):
            cached(server, user(f"{index} " * 20))
        assert cached(server) > 150
        assert server.metric("gateway_cache_bytes", tier="memory")
        assert not (tmp_path / "data" / "prefixes").exists()

        sessions = server.sessions()
        write_config(tmp_path, models, cache_memory=0)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: not server.metric("gateway_cache_bytes", tier="memory"))
        assert server.sessions()[0]["pid"] == sessions[0]["pid"]

        write_config(tmp_path, models, cache_memory="990MB", memory_limit="1GB")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.log.read_text().count("was reloaded") == 2)
        server.http.post("/v1/models/dense/unload").raise_for_status()
        assert "cache_memory" in error_of(server.post(), 500, code="model_too_large")


def test_an_idle_worker_prefills_the_next_turn(tmp_path, tiny_gguf):
    with serve(tmp_path, [{"id": "dense", "source": tiny_gguf}]) as server:
        answer = server.chat(messages=STORY, max_tokens=100, temperature=0, ignore_eos=True)
        cells = answer["usage"]["total_tokens"]
        wait_until(lambda: server.metric("gateway_kv_cells", state="cached") > cells + 50)
        wait_until(lambda: not server.metric("gateway_kv_cells", state="in_use"))
        history = [*STORY, answer["choices"][0]["message"], *user("Why?")]
        assert cached(server, history) > cells - 20
