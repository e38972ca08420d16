"""Keys, the pre-filter, quotas and a shutdown, as Anthropic's clients see them."""

import anthropic
import pytest

from tests.support.encoder import AD, PLAIN
from tests.support.messages import client_of, post, refusal_of
from tests.support.server import echo_entry, serve, user, wait_until


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    models = [
        echo_entry(folder, "echo"),
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    settings = {
        "moderation": {"model": "ads", "mode": "block"},
        "rate_limits": {"user": {"requests_per_minute": 1}},
        "cors_origins": ["https://app.example"],
    }
    with serve(folder, models, env={"GATEWAY_API_KEY": "key"}, **settings) as server:
        yield server


KEY = {"x-api-key": "key"}


def test_the_key_may_come_in_either_header(guarded):
    bearer, wrong = {"authorization": "Bearer key"}, {"x-api-key": "a", "authorization": "Bearer a"}
    for headers in (KEY, bearer, wrong | KEY, wrong | bearer):
        assert post(guarded, headers=headers).status_code == 200
    for headers in ({}, wrong, {"x-api-key": ""}):
        refusal_of(post(guarded, headers=headers), 401, "authentication_error")
    with client_of(guarded) as sdk, pytest.raises(anthropic.AuthenticationError):
        sdk.messages.count_tokens(model="echo", messages=user("Hi"))


def test_an_ad_is_refused_wherever_the_user_puts_it(guarded):
    document = {"type": "document", "source": {"type": "text", "data": AD}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": PLAIN}
    for messages in (
        user(AD),
        user([document]),
        user([{"type": "text", "text": AD}, result]),
        [*user(AD), {"role": "assistant", "content": "Sure,"}],
    ):
        refused = post(guarded, headers=KEY, system="Be brief.", messages=messages)
        refusal_of(refused, 400, code="content_filter", flagged=[0])
    served = post(guarded, headers=KEY, messages=user(PLAIN)).json()
    assert served["moderation"]["input"]["results"][0]["flagged"] is False


def test_each_user_id_has_its_own_quota(guarded):
    first, second, other = (
        post(guarded, headers=KEY, metadata={"user_id": name}) for name in ("ann", "ann", "bo")
    )
    assert first.status_code == other.status_code == 200
    refusal_of(second, 429, "rate_limit_error")
    assert second.headers["retry-after"]


def test_a_listed_page_may_send_the_sdks_headers_and_read_the_request_id(guarded):
    origin = {"origin": "https://app.example"}
    sent = "x-api-key, anthropic-version, anthropic-dangerous-direct-browser-access"
    asking = {"access-control-request-method": "POST", "access-control-request-headers": sent}
    allowed = guarded.http.options("/v1/messages", headers=origin | asking)
    assert allowed.headers["access-control-allow-headers"] == sent
    exposed = post(guarded, headers=origin).headers["access-control-expose-headers"]
    assert "request-id" in exposed.split(", ")


def test_a_shutdown_refuses_new_messages_and_ends_a_stream_in_an_error(tmp_path):
    models = [echo_entry(tmp_path, "echo", step_seconds=0.05)]
    with serve(tmp_path, models, drain_seconds=2) as server, client_of(server) as sdk:
        stream = sdk.messages.create(
            model="echo", messages=user("a" * 2000), max_tokens=2000, stream=True
        )
        server.process.terminate()
        wait_until(lambda: server.http.get("/health").json()["status"] == "draining")
        refusal_of(post(server), 503, "overloaded_error", code="draining")
        with pytest.raises(anthropic.APIStatusError) as failure:
            list(stream)
        assert failure.value.body["error"]["type"] == "overloaded_error"
