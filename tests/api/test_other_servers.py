"""Requests as they are written for llama-server, vLLM and Alibaba's Model Studio."""

import json
import re

import pytest

from gateway.api.core.other_servers import UNSUPPORTED
from tests.support.server import HELLO, error_of

GREEDY = {"temperature": 0, "max_tokens": 40}
SCHEMA = {"properties": {"a": {"const": 7}}, "required": ["a"], "additionalProperties": False}
SCHEMA |= {"type": "object"}
EMAIL = {"type": "string", "pattern": "^(?!x)", "maxLength": 3}
LETTER = SCHEMA | {"properties": {"a": {"const": 7}, "to": EMAIL}, "required": ["a", "to"]}


def text_from(server, route, **body):
    given = {"chat/completions": {"messages": HELLO}, "responses": {"input": "Hello"}}
    body = GREEDY | given.get(route, {"prompt": "Hello"}) | body
    response = server.http.post(f"/v1/{route}", json=body)
    assert response.status_code == 200, response.text
    if route == "responses":
        return response.json()["output"][0]["content"][0]["text"]
    (choice,) = response.json()["choices"]
    return choice["message"]["content"] if "message" in choice else choice["text"]


@pytest.mark.parametrize("route", ["chat/completions", "completions", "responses"])
@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ({"guided_json": SCHEMA}, '{"a": 7}'),
        ({"guided_json": json.dumps(SCHEMA)}, '{"a": 7}'),
        ({"json_schema": SCHEMA, "grammar": ""}, '{"a": 7}'),
        ({"structured_outputs": {"json": SCHEMA}}, '{"a": 7}'),
        ({"guided_choice": ["yes", "no"]}, "yes|no"),
        ({"structured_outputs": {"choice": ["yes", "no"]}}, "yes|no"),
        ({"guided_regex": r"\d{3}-x"}, r"\d{3}-x"),
        ({"structured_outputs": {"regex": "[ab]{4}"}}, "[ab]{4}"),
        ({"grammar": 'root ::= "n=" [0-9]'}, r"n=\d"),
        ({"extra_body": {"guided_grammar": 'root ::= "a" | "b"'}}, "a|b"),
    ],
)
def test_every_way_of_asking_for_a_form_is_honoured(server, route, body, pattern):
    assert re.fullmatch(pattern, text_from(server, route, **body))


@pytest.mark.parametrize("route", ["chat/completions", "completions"])
@pytest.mark.parametrize(
    "body",
    [
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
        {"response_format": {"type": "json_schema", "schema": SCHEMA}},
        {"response_format": {"type": "json_object"}, "guided_json": SCHEMA},
        {"json_schema": SCHEMA, "guided_json": SCHEMA},
    ],
)
def test_a_schema_beside_a_type_is_honoured(server, route, body):
    assert text_from(server, route, **body) == '{"a": 7}'


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"guided_json": SCHEMA, "guided_regex": "a"}, "guided_regex"),
        ({"guided_json": "{"}, "guided_json"),
        ({"guided_json": LETTER}, "guided_json"),
        ({"guided_choice": []}, "guided_choice"),
        ({"guided_choice": ["a"] * 1001}, "guided_choice"),
        ({"guided_regex": "("}, "guided_regex"),
        ({"grammar": "start: x"}, "grammar"),
        ({"grammar": "#" * (2**16 + 1)}, "grammar"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "structured_outputs.structural_tag"),
        ({"stop_token_ids": [99_999]}, "stop_token_ids"),
        ({"add_generation_prompt": False}, "add_generation_prompt"),
        *[({name: "on"}, name) for name in UNSUPPORTED],
    ],
)
def test_what_cannot_be_honoured_is_refused(server, body, param):
    error_of(server.post(**body), 400, param=param)


def test_a_field_that_asks_for_nothing_changes_nothing(server):
    idle = {name: values[0] for name, values in UNSUPPORTED.items() if values}
    empty = {"stop": "", "logit_bias": [], "tools": {}, "metadata": [], "chat_template_kwargs": []}
    answer = server.chat(**idle, **empty, **GREEDY, mirostat_tau=5.0, typical_p_note="unknown")
    assert answer["choices"][0]["message"]["content"] == server.text(**GREEDY)
    assert "ignored" not in answer["meta"]


@pytest.mark.parametrize("body", [{"max_tokens": 5.0}, {"n_predict": 5}])
def test_a_limit_is_read_as_meant(server, body):
    assert server.chat(**body, ignore_eos=True)["usage"]["completion_tokens"] == 5


@pytest.mark.parametrize("name", ["max_tokens", "n_predict"])
def test_minus_one_is_no_limit(server, name):
    body = {"model": "short", "ignore_eos": True, name: -1}
    assert server.chat(**body)["usage"]["total_tokens"] == 64
    completion = server.http.post("/v1/completions", json=body | {"prompt": "a"}).json()
    assert completion["usage"]["total_tokens"] == 64


def test_a_seed_of_minus_one_is_random(server):
    body = {"seed": -1, "max_tokens": 16, "ignore_eos": True}
    assert server.text(**body) != server.text(**body)


def test_llama_servers_penalty_and_bias(server, tiny_tokenizer):
    token = tiny_tokenizer.convert_tokens_to_ids("z")
    body = GREEDY | {"logit_bias": [[token, 20]], "ignore_eos": True, "max_tokens": 6}
    assert server.text(**body) == "zzzzzz"
    penalised = server.text(**body, repeat_penalty=100)
    assert penalised == server.text(**body, repetition_penalty=100)
    assert penalised.count("z") == 1
    assert server.text(**body, repeat_penalty=100, repeat_last_n=1).count("z") == 3
    assert server.text(**body, repeat_penalty=100, repeat_last_n=0) == "zzzzzz"


def test_a_stop_token_ends_the_answer(server, tiny_tokenizer):
    token = tiny_tokenizer.convert_tokens_to_ids("z")
    (choice,) = server.chat(logit_bias={token: 100}, stop_token_ids=[token])["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("", "stop")


def test_thinking_is_switched_at_the_top_level(server):
    def message(**body):
        return server.chat(model="xml", **GREEDY, **body)["choices"][0]["message"]

    assert message(enable_thinking=True)["reasoning_content"]
    assert message(enable_thinking=False) == message(reasoning={"effort": "none"})
    assert not message(enable_thinking=False).get("reasoning_content")
    assert message(thinking_token_budget=2) == message(thinking_budget=2)


def test_verbosity_is_a_hint(server):
    chunks = server.chunks(verbosity="low", max_tokens=2)
    assert {tuple(chunk["meta"]["ignored"]) for chunk in chunks} == {("verbosity",)}
    response = server.sdk.responses.create(
        input="a", text={"verbosity": "high"}, max_output_tokens=1
    )
    assert (response.meta["ignored"], response.text.verbosity) == (["text.verbosity"], "high")


@pytest.mark.parametrize("strict", [True, None, False])
def test_only_a_schema_that_says_so_is_relaxed(server, strict):
    wanted = {"type": "json_schema", "json_schema": {"schema": LETTER, "strict": strict}}
    response = server.post(response_format=wanted, **GREEDY)
    if strict is not False:
        assert "pattern" in error_of(response, 400, code="invalid_json_schema")
        return
    answer = response.json()
    assert json.loads(answer["choices"][0]["message"]["content"]).keys() == {"a", "to"}
    assert answer["meta"]["ignored"] == ["response_format.json_schema.schema.properties.to.pattern"]


def test_a_tool_loses_only_the_keyword_that_cannot_be_held(server):
    tools = [{"type": "function", "function": {"name": "send", "parameters": LETTER}}]
    body = {"model": "json", "tools": tools, "reasoning_effort": "none", "temperature": 0}
    answer = server.chat(**body, tool_choice="required", parallel_tool_calls=False)
    (call,) = answer["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]).keys() == {"a", "to"}
    assert answer["meta"]["ignored"] == ["tools[0].function.parameters.properties.to.pattern"]


@pytest.mark.parametrize("name", ["grammar", "guided_json", "mirostat"])
def test_messages_refuses_what_it_would_not_honour(server, name):
    response = server.http.post("/v1/messages", json={"messages": HELLO, "max_tokens": 1, name: 1})
    assert (response.status_code, response.json()["error"]["message"].split(":")[0]) == (400, name)


def test_a_response_has_one_answer(server):
    error_of(server.http.post("/v1/responses", json={"input": "a", "n": 2}), 400, param="n")
