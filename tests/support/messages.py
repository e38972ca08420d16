"""Anthropic's SDK and wire format, against a test server."""

import anthropic

from tests.support.server import HELLO


def client_of(server, **options):
    options = {"api_key": "unused", "max_retries": 0} | options
    return anthropic.Anthropic(base_url=server.url, _strict_response_validation=True, **options)


def post(server, path="", headers=None, **body):
    body = {"messages": HELLO, "max_tokens": 1} | body
    return server.http.post(f"/v1/messages{path}", json=body, headers=headers)


def refusal_of(response, status, kind="invalid_request_error", **expected):
    assert response.status_code == status, response.text
    body = response.json()
    assert (body["type"], body["error"]["type"]) == ("error", kind)
    assert body["request_id"] == response.headers["request-id"]
    assert {key: body["error"][key] for key in expected} == expected
    return body["error"]["message"]
