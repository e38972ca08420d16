import json

import pytest

from tests.support.server import error_of, user, wait_until

ROUTE = "/v1/chat/completions"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "param"),
    [
        *[({"sampling_threshold": bad}, "sampling_threshold") for bad in (1, -0.1, "high", True)],
        ({"extra_body": {"sampling_threshold": 1}}, "sampling_threshold"),
        ({"temperature": 2.5}, "temperature"),
        ({"n": 129}, "n"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"seed": 2**64}, "seed"),
        ({"stop": ["a" * 257]}, "stop[0]"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"max_tokens": -2}, "max_tokens"),
        ({"stop": ["a"] * 33}, "stop"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"word": 1}}, "logit_bias"),
        ({"logit_bias": {"1": 101}}, "logit_bias"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"preferred_backend": 1}, "preferred_backend"),
        ({"messages": []}, "messages"),
        ({"messages": None}, "messages"),
        ({"messages": [{"role": "king", "content": "a"}]}, "messages[0].role"),
        ({"messages": user(None)}, "messages[0].content"),
        ({"messages": user(7)}, "messages[0].content"),
        ({"messages": user([{"type": "input_audio"}])}, "messages[0].content[0]"),
        ({"modalities": ["audio"]}, "modalities"),
    ],
)
def test_a_bad_field_is_a_400_that_names_it(server, body, param, stream):
    error_of(server.post(**body, stream=stream), 400, param=param, type="invalid_request_error")


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 10**5, b'{"n": %b}' % (b"9" * 9999)],
    ids=lambda body: repr(body[:8]),
)
def test_a_broken_body_is_a_400(server, body):
    error_of(server.http.post(ROUTE, content=body), 400)


def test_a_number_that_is_not_one_is_a_400(server):
    body = json.dumps({"messages": user("a"), "temperature": float("nan")})
    error_of(server.http.post(ROUTE, content=body), 400, param="temperature")


def test_unknown_models_and_routes(server):
    assert "tiny" in error_of(server.post(model="gpt-4"), 404, code="model_not_found")
    error_of(server.http.post("/v1/models/gpt-4/load"), 404, code="model_not_found")
    error_of(server.http.post("/v1/models/gpt-4/unload"), 404, code="model_not_found")
    error_of(server.http.get("/no%0Athing?key=secret"), 404)
    wait_until(lambda: 'path="/no\\nthing"' in server.log.read_text())
    assert "key=secret" not in server.log.read_text()
    error_of(server.http.put(ROUTE), 405)


def test_half_an_emoji_crashes_nothing(server):
    body = {"messages": user("cut \ud83e"), "stop": "\ud83e\ud83e", "max_tokens": 2}
    assert server.http.post(ROUTE, content=json.dumps(body)).status_code == 200
    error_of(server.http.post(ROUTE, content=json.dumps(body | {"model": "\udfff"})), 404)


def test_unknown_fields_and_nulls_are_ignored(server):
    answer = server.chat(max_tokens=1, router_hint={"a": 1}, stop=None, n=None, tools=[])
    assert len(answer["choices"]) == 1


def test_a_huge_body_is_refused_even_when_chunked(server):
    error_of(server.http.post(ROUTE, content=(b" " * 2**20 for _ in range(81))), 413)
