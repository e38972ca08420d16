"""What coding agents need: custom tools, deferred tools, and advice on the context."""

import re

import pytest

from tests.support.material import assert_matches_openai
from tests.support.server import error_of, user

GRAMMAR = 'start: "*** Begin" LF line "*** End"\nline: "+\\"" /[a-c]{2}/ LF\n%import common.LF'
SENTENCE = r'\*\*\* Begin\n\+"[a-c]{2}\n\*\*\* End'
LARK = {"syntax": "lark", "definition": GRAMMAR}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", **LARK}}
NO_THOUGHT = {"enable_thinking": False}


@pytest.mark.parametrize("model", ["json", "xml"])
def test_a_custom_tool_on_responses_follows_its_grammar_and_its_call_comes_back(server, model):
    body = {"model": model, "tools": [PATCH], "extra_body": NO_THOUGHT}
    forced = {"type": "custom", "name": "patch"}
    events = list(server.sdk.responses.create(**body, input="Go", tool_choice=forced, stream=True))
    deltas = [e.delta for e in events if e.type == "response.custom_tool_call_input.delta"]
    (call,) = events[-1].response.output
    assert (call.type, call.input) == ("custom_tool_call", "".join(deltas))
    assert re.fullmatch(SENTENCE, call.input)

    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "Done"}
    body["max_output_tokens"] = 1
    chained = server.sdk.responses.create(
        **body, input=[result], previous_response_id=events[-1].response.id
    )
    resent = server.sdk.responses.create(**body, input=[*user("Go"), call, result])
    assert chained.usage.input_tokens == resent.usage.input_tokens
    assert "ignored" not in resent.meta


def test_a_custom_tool_on_chat(server):
    wanted = {"type": "grammar", "grammar": {"syntax": "regex", "definition": r"\d{3}-é"}}
    tool = {"type": "custom", "custom": {"name": "code", "format": wanted}}
    body = {"model": "json", "tools": [tool], **NO_THOUGHT}
    forced = body | {"tool_choice": {"type": "custom", "custom": {"name": "code"}}, "seed": 1}
    answer = server.chat(**forced)
    message = answer["choices"][0]["message"]
    (call,) = message["tool_calls"]
    assert re.fullmatch("[0-9]{3}-é", call["custom"]["input"])
    deltas = [chunk["choices"][0]["delta"] for chunk in server.chunks(**forced)]
    pieces = [each["custom"]["input"] for delta in deltas for each in delta.get("tool_calls", [])]
    assert "".join(pieces) == call["custom"]["input"]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "Done"}
    assert server.chat(**body, messages=[*user("Go"), message, result], max_tokens=1)["usage"]
    assert_matches_openai(answer, "CreateChatCompletionResponse")


def test_a_grammar_that_cannot_be_enforced_is_refused(server):
    tool = PATCH | {"format": {"type": "grammar", "syntax": "lark", "definition": "start: ("}}
    response = server.http.post(
        "/v1/responses", json={"model": "json", "input": "Go", "tools": [tool]}
    )
    assert "not Lark" in error_of(response, 400, param="tools[0].format")


def test_loading_a_deferred_tool_keeps_the_cached_prompt(server):
    def ask(messages, *tools):
        body = {"model": "json", "max_tokens": 1, "messages": messages, "tools": tools}
        used = server.http.post("/v1/messages", json=body).json()["usage"]
        return used["input_tokens"] + used["cache_read_input_tokens"], used[
            "cache_read_input_tokens"
        ]

    search = {"name": "search", "input_schema": {"type": "object"}}
    late = search | {"name": "late", "description": "A long story. " * 20, "defer_loading": True}
    first, _ = ask(user("Find a tool."), search)
    assert ask(user("Find a tool."), search, late)[0] == first
    call = {"type": "tool_use", "id": "1", "name": "search", "input": {}}
    found = [{"type": "tool_reference", "tool_name": "late"}]
    history = [*user("Find a tool."), {"role": "assistant", "content": [call]}]
    history += user([{"type": "tool_result", "tool_use_id": "1", "content": found}])
    loaded, cached = ask(history, search, late)
    assert cached >= first - 1
    assert loaded > ask(history, search)[0] + 50
    history[1:] = [{"role": "assistant", "content": [call | {"name": "late"}]}]
    history += user([{"type": "tool_result", "tool_use_id": "1", "content": "Done"}])
    assert ask(history, search, late)[0] > ask(history, search)[0] + 50


def test_the_log_of_a_long_prompt_says_what_to_raise_and_how_far(server):
    error_of(server.post(model="short", messages=user("word " * 100)), 400)
    advice = r'raise "context" from 64 .* trained on 4,096 tokens. .* memory for about \d'
    assert re.search(advice, server.log.read_text().replace('\\"', '"'))
