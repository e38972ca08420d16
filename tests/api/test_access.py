import json
import subprocess
import sys

import pytest

from tests.support.server import echo_entry, error_of, serve, user, wait_until

SECRET = "a secret that the user typed, long enough to be worth caching"
KEYS = {"GATEWAY_API_KEY": "first-key, second-key", "GATEWAY_ADMIN_KEY": "admin-key"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory, tiny_gguf):
    models = [
        {"id": "tiny", "source": tiny_gguf, "threads": 1, "parallel": 1},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    settings = {"cors_origins": ["https://app.example"], "max_queue": 2}
    folder = tmp_path_factory.mktemp("locked")
    with serve(folder, models, env=KEYS, flags=["--log-format", "json"], **settings) as server:
        yield server


def test_every_route_but_health_and_the_pages_needs_a_key(locked):
    locked.use_key("first-key")
    paths = locked.http.get("/openapi.json").json()["paths"]
    assert "pid" in locked.http.get("/health").json()
    for wrong in ("first", "first-key, second-key", "x"):
        locked.use_key(wrong)
        for path, methods in (paths | {"/playground": ["get"]}).items():
            for method in methods if path != "/health" else []:
                response = locked.http.request(method, path)
                assert (response.status_code, "invalid_api_key" in response.text) == (401, True)
    assert locked.http.get("/health").json() == {"status": "ok"}
    pages = ("/", "/console", "/docs", "/openapi.json")
    for path in (*pages, "/playground/main.js", "/shared/dom.js", "/vendor/marked.esm.js"):
        assert locked.http.get(path).status_code == 200
    error_of(locked.http.get("/shared/files.py"), 404)


def test_only_the_admin_loads_and_unloads(locked):
    for action in ("load", "unload"):
        locked.use_key("first-key")
        error_of(locked.http.post(f"/v1/models/tiny/{action}"), 403, code="admin_key_required")
        locked.use_key("admin-key")
        assert locked.http.post(f"/v1/models/tiny/{action}").status_code == 200


def test_keys_share_no_cache_and_no_stored_answer_and_leave_none_in_the_log(locked):
    def cached():
        answer = locked.chat(messages=user(SECRET), max_tokens=1, store=True)
        return answer["id"], answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    locked.use_key("first-key")
    (mine, cold), (_, warm) = cached(), cached()
    response = locked.sdk.responses.create(model="tiny", input=SECRET, max_output_tokens=1)
    locked.use_key("second-key")
    assert list(locked.sdk.chat.completions.list()) == []
    assert cached()[1] == cold == 0 < warm
    for method in ("GET", "DELETE"):
        error_of(locked.http.request(method, f"/v1/chat/completions/{mine}"), 404)
        error_of(locked.http.request(method, f"/v1/responses/{response.id}"), 404)
    body = {"input": "a", "previous_response_id": response.id}
    error_of(locked.http.post("/v1/responses", json=body), 404, param="previous_response_id")

    locked.http.get(f"/absent?text={SECRET}&key=first-key", headers={"x-request-id": "last-one"})
    log = wait_until(lambda: "last-one" in (text := locked.log.read_text()) and text)
    assert '"path": "/absent"' in log
    assert "secret" not in log
    assert "-key" not in log
    lines = [json.loads(line) for line in log.splitlines()]
    assert {
        "model": "tiny",
        "backend": "cpu",
        "status": 200,
        "completion_tokens": 1,
    }.items() <= next(line for line in lines if "completion_tokens" in line).items()


def test_a_full_queue_refuses_its_own_key_alone(locked):
    locked.use_key("first-key")
    with locked.open_stream(n=128, max_tokens=4000, ignore_eos=True):
        refusal = locked.post(max_tokens=1)
        error_of(refusal, 429, code="queue_full", type="rate_limit_error")
        assert refusal.headers["retry-after"]
        locked.use_key("second-key")
        locked.chat(max_tokens=1)


def test_cors_is_for_listed_origins_alone(locked, server):
    def allowed(target, origin):
        headers = {"origin": origin, "access-control-request-method": "POST"}
        response = target.http.options("/v1/chat/completions", headers=headers)
        return response.headers.get("access-control-allow-origin")

    assert allowed(locked, "https://app.example") == "https://app.example"
    assert allowed(locked, "https://other.example") is None
    assert allowed(server, "https://app.example") is None


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "host.docker.internal:8000"}, 200),
        ({"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_without_keys_a_foreign_page_is_refused(server, headers, status):
    assert server.http.get("/v1/sessions", headers=headers).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "203.0.113.7"},
        {"X-Forwarded-Proto": "https"},
        {"Forwarded": "for=203.0.113.7"},
        {"X-Real-IP": "127.0.0.1"},
        {"Via": "1.1 Caddy"},
        {"CF-Connecting-IP": "203.0.113.7"},
        {"Host": "93.184.215.14"},
    ],
)
def test_without_keys_a_proxy_is_refused(server, locked, headers):
    for path in ("/admin/usage", "/v1/models"):
        refusal = server.http.get(path, headers=headers)
        assert "--allow-unauthenticated" in error_of(refusal, 403, code="proxy_not_allowed")
    locked.use_key("first-key")
    assert locked.http.get("/v1/sessions", headers=headers).status_code == 200


def test_the_flag_lets_a_proxy_in(tmp_path):
    flags = ["--allow-unauthenticated"]
    with serve(tmp_path, [echo_entry(tmp_path, "echo")], flags=flags) as server:
        assert server.http.get("/v1/sessions", headers={"via": "1.1 Caddy"}).status_code == 200


def test_listening_beyond_loopback_needs_a_key_or_a_flag(tmp_path):
    command = [sys.executable, "-m", "gateway", "serve", "--host", "0.0.0.0", "--port", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "--allow-unauthenticated" in result.stderr
