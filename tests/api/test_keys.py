"""Named keys, and end users' standings, through a real server."""

import io
import time

import openai
import pytest

from gateway.access.keys import Keys
from gateway.access.settings import KeySettings
from gateway.storage.keys import KeyStore
from tests.support.encoder import AD
from tests.support.server import HELLO, admin, bearer, echo_entry, error_of, serve, user, wait_until
from tests.support.store import Place

ADS = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}
KEYS = {"GATEWAY_API_KEY": "old-bot,other-bot", "GATEWAY_ADMIN_KEY": "boss"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    models = [echo_entry(folder, "a"), echo_entry(folder, "b", {"aliases": ["bee"]}), ADS]
    settings = {
        "moderation": {"model": "ads", "mode": "block", "review_days": 1},
        "rate_limits": {"user": {"requests_per_minute": 3}},
    }
    with serve(folder, models, env=KEYS | Place(folder).env, **settings) as running:
        running.use_key("boss")
        yield running


def chat(server, key, **body):
    return server.http.post(
        "/v1/chat/completions", json={"messages": HELLO} | body, headers=bearer(key)
    )


def statuses(server, key, count, **body):
    return [chat(server, key, **body).status_code for _ in range(count)]


def test_what_a_key_stored_and_spent_outlives_its_secret(server):
    first = admin(server, "keys", name="shop", rate_limits={"requests_per_minute": 3})["key"]
    stored = f"/v1/chat/completions/{chat(server, first, store=True).json()['id']}"
    second = admin(server, "keys/shop/rotate", grace_seconds=600)["key"]
    assert chat(server, first).status_code == 200
    third = admin(server, "keys/shop/rotate")["key"]
    for old in (first, second):
        error_of(chat(server, old), 401, code="invalid_api_key")
    assert statuses(server, third, 2) == [200, 429]
    assert server.http.get(stored, headers=bearer(third)).status_code == 200
    (used,) = admin(server, "usage?key=shop", "GET")["keys"]
    assert (used["key"], used["requests"], used["refused"]) == ("shop", 3, 1)

    admin(server, "keys/shop", "DELETE")
    error_of(chat(server, third), 401)
    error_of(server.http.post("/admin/keys/shop/rotate"), 404)
    assert "shop" not in [each["name"] for each in admin(server, "keys", "GET")["data"]]
    again = admin(server, "keys", name="shop")["key"]
    assert server.http.get(stored, headers=bearer(again)).status_code == 200
    kept = Place(server.log.parent).on_disk() + server.log.read_bytes()
    assert not any(secret.encode() in kept for secret in (first, second, third, again))


def test_an_adopted_key_keeps_its_answers_and_leaves_the_variables_rule(server):
    answer_id = chat(server, "old-bot", store=True).json()["id"]
    assert "key" not in admin(server, "keys", name="legacy", adopt="old-bot")
    assert chat(server, "old-bot").status_code == 200
    error_of(server.http.post("/admin/keys", json={"name": "twin", "adopt": "old-bot"}), 409)
    new = admin(server, "keys/legacy/rotate")["key"]
    error_of(chat(server, "old-bot"), 401)
    assert server.http.get(f"/v1/chat/completions/{answer_id}", headers=bearer(new)).is_success
    assert [each["id"] for each in admin(server, "answers?key=legacy", "GET")["data"]] == [
        answer_id
    ]


def test_a_key_has_its_own_models_permissions_filter_and_end(server):
    def call(method, path):
        return server.http.request(method, path, headers=bearer(key))

    made = admin(server, "keys", name="narrow", models=["bee"])
    key = made["key"]
    assert (
        made["models"] == [each["id"] for each in call("GET", "/v1/models").json()["data"]] == ["b"]
    )
    assert chat(server, key).json()["model"] == "b"
    error_of(chat(server, key, model="a"), 403, code="model_not_allowed")
    for method, path in [
        ("GET", "/metrics"),
        ("POST", "/v1/models/b/load"),
        ("GET", "/admin/keys"),
    ]:
        error_of(call(method, path), 403, code="admin_key_required")
    error_of(chat(server, key, messages=user(AD)), 400, code="content_filter")

    admin(server, "keys/narrow", "PATCH", permissions=["metrics", "models"], moderation="off")
    assert call("GET", "/metrics").is_success
    assert call("POST", "/v1/models/b/load").is_success
    error_of(call("POST", "/v1/models/a/unload"), 403, code="model_not_allowed")
    assert "moderation" not in chat(server, key, messages=user(AD)).json()

    admin(server, "keys/narrow", "PATCH", expires_at="2020-01-01")
    assert "expired at 2020-01-01" in error_of(chat(server, key), 401)
    admin(server, "keys/narrow", "PATCH", expires_at=None, models=None)
    assert chat(server, key, model="a").status_code == 200


@pytest.mark.parametrize(
    ("path", "body", "param", "cause"),
    [
        ("keys", {"name": "bad", "models": ["a", "absent"]}, "models", "'absent'"),
        ("keys", {"name": "bad", "model": ["a"]}, "model", "not permitted"),
        ("keys", {"name": "bad", "expires_at": 1.8e12}, "expires_at", "less than"),
        ("keys", {"name": "bad", "adopt": "boss"}, "adopt", "admin key"),
        ("keys", {"name": "bad", "adopt": "old-bto"}, "adopt", "none of the keys"),
        ("keys", {"name": "a/b"}, "name", "letters, digits"),
        ("keys", {"name": "0123456789ab"}, "name", "fingerprint"),
        ("users", {"user": "x"}, "standing", "required"),
        ("users", {"user": "x", "standing": "banned", "until": 3600}, "until", "past"),
        ("users/erase", {"user": ""}, "user", "at least 1"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(server, path, body, param, cause):
    before = admin(server, "keys", "GET"), admin(server, "users", "GET")
    assert cause in error_of(server.http.post(f"/admin/{path}", json=body), 400, param=param)
    assert (admin(server, "keys", "GET"), admin(server, "users", "GET")) == before


def test_every_admin_route_refuses_a_parameter_that_it_does_not_know(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        if path.startswith("/admin"):
            for method in methods:
                refusal = server.http.request(method, f"{path}?dya=1")
                error_of(refusal, 400, param="dya", code="unknown_parameter")


def test_a_long_id_finds_its_user_on_every_admin_route(server):
    long_id = "guild:" * 60
    chat(server, "boss", user=long_id, messages=user(AD))
    admin(server, "users", user=long_id, standing="banned")
    for route, field in [("users", "data"), ("reviews", "data"), ("usage", "users")]:
        assert len(admin(server, f"{route}?user={long_id}", "GET")[field]) == 1, route


def test_a_ban_holds_on_every_route_until_its_end(server):
    admin(server, "users", user=42, rate_limits={"requests_per_minute": 50})
    admin(server, "users", user=42, standing="banned", until=time.time() + 1.5)
    with pytest.raises(openai.PermissionDeniedError, match="banned until"):
        server.sdk.responses.create(model="a", input="Hi", safety_identifier="42")
    body = {"messages": HELLO, "max_tokens": 9, "metadata": {"user_id": "42"}}
    assert server.http.post("/v1/messages", json=body).status_code == 403
    error_of(server.http.post("/v1/moderations", json={"input": "a", "user": 42}), 403)
    served = wait_until(lambda: (each := chat(server, "boss", user="42")).is_success and each)
    assert served.headers["x-ratelimit-limit-requests"] == "50"


def test_a_standing_can_be_for_one_key_and_a_ban_comes_first(server):
    key = admin(server, "keys", name="forum")["key"]
    admin(
        server,
        "users",
        user="mod",
        standing="trusted",
        key="forum",
        rate_limits={"requests_per_minute": None},
    )
    assert statuses(server, key, 5, user="mod", messages=user(AD)) == [200] * 5
    assert statuses(server, "other-bot", 4, user="mod", messages=user(AD)) == [400] * 3 + [429]
    admin(server, "users", user="mod", standing="banned")
    error_of(chat(server, key, user="mod"), 403, code="user_banned")
    admin(server, "users", user="mod", standing="normal")
    assert chat(server, key, user="mod").status_code == 200
    (left,) = admin(server, "users?user=mod", "GET")["data"]
    assert (left["key"], left["standing"]) == ("forum", "trusted")
    error_of(
        server.http.post("/admin/users", json={"user": "x", "standing": "banned", "key": "absent"}),
        404,
    )


def test_the_admin_deletes_any_answer_or_review(server):
    path = f"/v1/chat/completions/{chat(server, 'other-bot', store=True).json()['id']}"
    key = admin(server, "keys", name="stranger")["key"]
    error_of(server.http.delete(path, headers=bearer(key)), 404)
    assert server.http.delete(path).json()["deleted"]
    error_of(server.http.get(path, headers=bearer("other-bot")), 404)

    chat(server, key, messages=user(AD), user="seller")
    (review,) = admin(server, "reviews?user=seller", "GET")["data"]
    assert review["key"] == "stranger"
    admin(server, f"reviews/{review['id']}", "DELETE")
    error_of(server.http.delete(f"/admin/reviews/{review['id']}"), 404)


def test_the_command_closes_a_running_server_for_good(tmp_path, capsys, monkeypatch):
    def keys(*arguments):
        place.command("keys", *arguments)
        return capsys.readouterr().out.strip()

    place, models = Place(tmp_path), [echo_entry(tmp_path, "a")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gateway.cli.arguments.check_engines", lambda _: None)  # echo is a plugin
    with serve(tmp_path, models, env=place.env) as server:
        assert server.text() == "Hello"
        key = keys(
            "create", "bot", "--models", "a", "--rate-limits", '{"user": {"tokens_per_day": 9}}'
        )
        wait_until(lambda: server.post().status_code == 401)
        assert statuses(server, key, 2, user="ann") == [200, 429]
        for arguments, cause in [
            (["bot"], "in use"),
            (["new", "--moderation", "block"], "nothing would be screened"),
            (["new", "--models", "x"], "'x' does not exist"),
        ]:
            with pytest.raises(SystemExit, match=cause):
                keys("create", *arguments)
        keys("change", "bot", "--rate-limits", "null", "--expires-at", "2999-01-01")
        assert keys("list").split()[-5:] == [
            "bot",
            "a",
            "2999-01-01T00:00:00Z",
            "default",
            "default",
        ]
        key = keys("rotate", "bot")
        wait_until(lambda: chat(server, key, user="ann").is_success)
        monkeypatch.setattr("sys.stdin", io.StringIO("from-the-variable\n"))
        keys("adopt", "old")
        wait_until(lambda: chat(server, "from-the-variable").is_success)
        keys("revoke", "bot")
        keys("revoke", "old")
        wait_until(lambda: chat(server, key).status_code == 401)
    with serve(tmp_path, models, env=place.env) as server:
        error_of(server.post(), 401)


def test_a_named_keys_secret_gains_nothing_from_being_in_the_variable(tmp_path, monkeypatch):
    async def rotate(database):
        keys = Keys(KeyStore(database))
        await keys.create("bot", KeySettings(), None)
        return await keys.rotate("bot", 0)

    async def revoke(database):
        await (keys := Keys(KeyStore(database))).revoke("bot")
        return keys.identify(secret.encode())

    monkeypatch.setenv("GATEWAY_API_KEY", secret := Place(tmp_path).run(rotate))
    assert Place(tmp_path).run(revoke) is None
