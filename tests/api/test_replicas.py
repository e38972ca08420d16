"""Servers that share a database: on one folder, or on PostgreSQL behind the shipped proxy."""

import shutil
from contextlib import ExitStack, contextmanager

import anthropic
import httpx2
import openai
import pytest

from benchmarks.proxy import haproxy
from gateway.storage import released
from tests.support.encoder import PLAIN
from tests.support.server import admin, bearer, echo_entry, error_of, serve, user, wait_until
from tests.support.store import Place

ADS = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}
POLICY = {"model": "ads", "mode": "block", "review_days": 1}


@contextmanager
def replicas(folder, place, count, models, **settings):
    with ExitStack() as stack:
        servers = []
        for number in range(count):
            (own := folder / str(number)).mkdir()
            env = (Place(own, place.url) if place.url else place).env | {
                "GATEWAY_ADMIN_KEY": "boss"
            }
            servers.append(stack.enter_context(serve(own, models, env=env, **settings)))
        key = admin(servers[0], "keys", name="bot", permissions=["metrics"])["key"]
        for server in servers:
            server.use_key(key)
            wait_until(
                lambda server=server: (
                    server.http.get("/metrics", headers=bearer("x")).status_code == 401
                )
            )
        yield servers


def test_two_servers_share_everything(place, tmp_path):
    settings = {"moderation": POLICY, "rate_limits": {"user": {"requests_per_minute": 3}}}
    with replicas(tmp_path, place, 2, [echo_entry(tmp_path, "a"), ADS], **settings) as (one, two):
        assert [each.post(user="ann").status_code for each in (one, two) * 2] == [200] * 3 + [429]

        first = one.sdk.responses.create(model="a", input="Hi")
        assert two.sdk.responses.create(model="a", input="So?", previous_response_id=first.id).id

        admin(one, "labels", data=[{"text": PLAIN, "label": "ad"}])
        wait_until(lambda: two.post(messages=user(PLAIN)).status_code == 400)
        wait_until(lambda: admin(one, "reviews?verdict=blocked", "GET")["data"])

        admin(two, "users", user="bo", standing="banned")
        wait_until(lambda: one.post(user="bo").status_code == 403)
        wait_until(
            lambda: (
                [
                    (u["requests"], u["refused"])
                    for u in admin(one, "usage?user=ann", "GET")["users"]
                ]
                == [(3, 1)]
            )
        )

        admin(one, "keys/bot", "DELETE")
        wait_until(lambda: two.post().status_code == 401)


def test_in_an_outage_known_keys_chat_and_nothing_is_lost(postgres, tmp_path):
    place, models = Place(tmp_path, postgres.new_database()), [echo_entry(tmp_path, "a"), ADS]
    settings = {"moderation": POLICY, "rate_limits": {"user": {"requests_per_minute": 2}}}
    with replicas(tmp_path, place, 1, models, **settings) as (server,):
        admin(server, "users", user="bo", standing="banned")
        with postgres.down():
            assert [server.post(user="ann").status_code for _ in range(3)] == [200, 200, 429]
            error_of(server.post(user="bo"), 403)
            error_of(server.http.get("/v1/models", headers=bearer("unknown")), 401)
            assert "hunter2" not in error_of(server.post(store=True, stream=True), 503)
            assert server.http.get("/health").is_success

            with (
                pytest.raises(AssertionError, match="gateway: The database postgresql://"),
                serve(tmp_path, models, env=place.env | {"GATEWAY_API_KEY": "perhaps revoked"}),
            ):
                pass
        wait_until(lambda: server.post(store=True).is_success)
        wait_until(lambda: admin(server, "usage?user=ann", "GET")["users"])
        assert admin(server, "usage?user=ann", "GET")["users"][0]["requests"] == 2
    assert "hunter2" not in server.log.read_text()


def test_a_damaged_file_of_labels_stops_only_a_server_with_a_filter(tmp_path):
    (tmp_path / released.MODERATION).write_bytes(b"noise" * 1000)
    models, env = [echo_entry(tmp_path, "a"), ADS], Place(tmp_path).env
    with serve(tmp_path, models, env=env) as server:
        assert server.chat(store=True)["id"]
        assert released.MODERATION in server.log.read_text()
    with (
        pytest.raises(AssertionError, match=f"gateway: .*{released.MODERATION}"),
        serve(tmp_path, models, env=env, moderation=POLICY),
    ):
        pass


@pytest.mark.skipif(not shutil.which("haproxy"), reason="it needs haproxy")
def test_the_proxy_passes_every_route_keeps_conversations_and_outlives_a_replica(
    postgres, tmp_path, tiny_gguf
):
    def turn(history):
        history += user("And then what happened to the fox?")
        answer = sdk.chat.completions.create(model="tiny", messages=history, max_tokens=2)
        history.append({"role": "assistant", "content": "Yes."})
        return answer.usage

    def follow(previous):
        return sdk.responses.create(
            model="tiny", input="So?", previous_response_id=previous.id, max_output_tokens=1
        )

    place = Place(tmp_path, postgres.new_database())
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1},
        ADS,
        echo_entry(tmp_path, "broken", fails_on=["metal", "cpu"]),
    ]
    with replicas(tmp_path, place, 3, models) as servers, haproxy([s.url for s in servers]) as url:
        key = servers[0].sdk.api_key
        sdk = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
        claude = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0)
        assert sdk.moderations.create(input="Hello").results
        assert claude.messages.create(model="tiny", messages=user("Hi"), max_tokens=1).usage
        for path in ("responses", "messages", "moderations"):
            assert httpx2.post(f"{url}/v1/{path}", json={}, verify=False).status_code == 401
        with pytest.raises(openai.InternalServerError):
            sdk.chat.completions.create(model="broken", messages=user("Hi"))

        system = {"role": "system", "content": 'Say "role": "user" {often}.'}
        histories = [[system, *user(f"{number} is my number. " * 9)] for number in range(24)]
        firsts = list(map(turn, histories))
        for first, second in zip(firsts, map(turn, histories), strict=True):
            assert second.prompt_tokens_details.cached_tokens > 0.8 * first.prompt_tokens
        assert all(each.metric("gateway_completion_tokens_total") >= 4 for each in servers)
        chains = [
            sdk.responses.create(model="tiny", input=f"{n} is mine. " * 20, max_output_tokens=1)
            for n in range(6)
        ]
        for first, later in zip(chains, map(follow, map(follow, chains)), strict=True):
            assert later.usage.input_tokens_details.cached_tokens > 0.8 * first.usage.input_tokens

        servers[0].process.kill()
        servers[0].process.wait()
        assert all(turn(history).completion_tokens for history in histories)
        assert all(follow(first).id for first in chains)
