from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.encoder import AD
from tests.support.server import HELLO, error_of, events, serve, user, wait_until

KEYS = {"GATEWAY_API_KEY": "bot", "GATEWAY_ADMIN_KEY": "boss"}
LIMITS = {"user": {"requests_per_minute": 3, "tokens_per_day": 100}}


def test_quotas_hold_for_each_user_are_reported_and_survive_a_restart(tmp_path, tiny_gguf):
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    env = KEYS | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    settings = {"env": env, "rate_limits": LIMITS, "moderation": {"model": "ads"}}

    def usage(server):
        answer = server.http.get("/admin/usage", headers={"authorization": "Bearer boss"}).json()
        return answer["keys"], {each["user"]: each for each in answer["users"]}

    with serve(tmp_path, models, **settings) as server:
        server.use_key("bot")
        served = [server.post(user="quick-ann", max_tokens=1) for _ in range(3)]
        assert [each.headers["x-ratelimit-remaining-requests"] for each in served] == [
            "2",
            "1",
            "0",
        ]
        with pytest.raises(openai.RateLimitError) as refusal:
            server.sdk.responses.create(model="tiny", input="Hi", safety_identifier="quick-ann")
        assert 0 < int(refusal.value.response.headers["retry-after"]) <= 20
        assert refusal.value.response.headers["x-ratelimit-limit-requests"] == "3"

        wordy = server.chat(user="wordy-bo", messages=user(AD), max_tokens=100, ignore_eos=True)
        assert "tokens a day" in error_of(
            server.post(user="wordy-bo"), 429, code="rate_limit_exceeded"
        )
        with server.open_stream(user="leaver", messages=HELLO * 20, ignore_eos=True) as stream:
            next(events(stream.iter_lines()))
        wait_until(lambda: server.occupancy("tiny") == [(0, 0)])
        error_of(server.post(user="leaver"), 429)
        server.chat(max_tokens=1)  # with no user, only the key's limits apply

        (key,), users = usage(server)
        bo = users["wordy-bo"]
        assert (bo["requests"], bo["tokens"], bo["flagged"]) == (
            1,
            wordy["usage"]["total_tokens"],
            1,
        )
        assert (key["requests"], users["quick-ann"]["requests"]) == (6, 3)
    log = server.log.read_text()
    assert f'user="{bo["user_fingerprint"]}"' in log
    assert f'key="{key["key"]}"' in log
    assert "wordy-bo" not in log

    with serve(tmp_path, models, **settings) as server:
        server.use_key("bot")
        assert usage(server) == ([key], users)
        error_of(server.post(user="wordy-bo"), 429)
        assert usage(server)[1]["wordy-bo"] == bo | {"refused": 2}


def test_answers_at_once_pass_a_quota_by_one_answer_at_most(tmp_path, tiny_gguf):
    def at_once(**body):
        with ThreadPoolExecutor(10) as pool:
            answers = list(pool.map(lambda _: server.post(**body), range(10)))
        assert {answer.status_code for answer in answers} <= {200, 429}
        return [each.json()["usage"]["total_tokens"] for each in answers if each.is_success]

    models = [{"id": "tiny", "source": tiny_gguf, "threads": 1}]
    env = {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    with serve(tmp_path, models, env=env, rate_limits={"user": {"tokens_per_day": 600}}) as server:
        used = at_once(user="greedy", max_tokens=200, ignore_eos=True)
        assert 600 <= sum(used) < 600 + used[0]

        (end,) = server.http.post("/tokenize", json={"prompt": "<|im_end|>"}).json()["tokens"]
        assert len(at_once(user="brief", logit_bias={end: 100})) == 10, "they might have been long"

        assert "Lower n" in error_of(server.post(user="many", n=10, max_tokens=200), 429)
        error_of(server.post(user="many", logit_bias={10**6: 1}), 400)
        server.chat(user="many", n=3, max_tokens=200)  # the refusals hold nothing back
