import time

from tests.support.server import user, wait_until


def test_metrics_count_by_model_and_backend(server):
    names = ["requests_total", "time_to_first_token_seconds_count"]
    names += ["time_between_tokens_seconds_count", "completion_tokens_total", "cached_tokens_total"]

    def read():
        return [server.metric(f"gateway_{name}", model="tiny", backend="cpu") for name in names]

    # A whole character a token, so that none is held back.
    (letter,) = server.http.post("/tokenize", json={"prompt": "a"}).json()["tokens"]
    body = {"messages": user("Count me"), "max_tokens": 3, "logit_bias": {letter: 100}}
    server.chat(**body, preferred_backend="cpu")
    before = read()
    usage = server.chat(**body, preferred_backend="cpu")["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    requests, first, between, tokens, hits = (b - a for a, b in zip(before, read(), strict=True))
    assert (requests, first, tokens, hits) == (1, 1, 3, cached)
    assert between == 2
    assert server.metric("gateway_kv_cells", model="tiny", backend="cpu") == 8192
    assert server.metric("gateway_model_loads_total", model="tiny", outcome="loaded") >= 1
    lines = server.http.get("/metrics").text.splitlines()
    assert all(line.startswith(("gateway_", "#")) for line in lines)


def test_each_answer_has_a_request_id_and_its_timings(server):
    assert server.http.get("/nothing").headers["x-request-id"].startswith("req_")
    for given, kept in [("trace-7", True), ("two words", False)]:
        echoed = server.http.get("/health", headers={"x-request-id": given}).headers["x-request-id"]
        assert (echoed == given) == kept
    for answer in (server.chat(max_tokens=9), server.chunks(max_tokens=9)[-1]):
        assert 0 < answer["timings"]["first_token_ms"] <= answer["timings"]["total_ms"]


def test_traffic_counts_requests_to_models_and_polls_leave_no_line(server):
    def totals():
        answer = server.http.get("/admin/traffic", headers=poll)
        assert answer.status_code == 200
        names = ["requests", "failed", "first_tokens", "prompt_tokens", "cached_tokens"]
        recent = [each for each in answer.json()["intervals"] if each["end"] >= started]
        return [sum(each[name] for each in recent) for name in names]

    poll, started = {"x-gateway-poll": "1", "x-request-id": "a-poll"}, time.time() - 0.01
    before = totals()
    usage = server.chat(max_tokens=9)["usage"]
    assert server.post(model="short", messages=user("word " * 100)).status_code == 400
    server.http.post("/v1/models/tiny/load")
    server.http.get("/v1/models", headers=poll)
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    added = [after - earlier for earlier, after in zip(before, totals(), strict=True)]
    assert added == [2, 1, 1, usage["prompt_tokens"], cached]

    server.http.get("/admin/reviews", headers=poll | {"x-request-id": "texts-were-read"})
    wait_until(lambda: "texts-were-read" in server.log.read_text())
    assert "a-poll" not in server.log.read_text()
