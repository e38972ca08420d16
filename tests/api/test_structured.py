"""Random weights know no format, so whatever is well formed here was enforced."""

import json
from typing import Literal

import jsonschema
import pydantic
import pytest

from tests.support.answers import function, outcome
from tests.support.server import HELLO, error_of, user

BOTH = pytest.mark.parametrize("model", ["json", "xml"])
FIELDS = {
    "city": {"enum": ["Paris", "Tokyo"]},
    "days": {"type": "integer", "minimum": 0, "maximum": 9},
}
TOOLS = [function("weather", ["city"], strict=True, **FIELDS), function("time")]
PLAIN = {"reasoning_effort": "none", "max_tokens": 600}


class Stop(pydantic.BaseModel):
    city: Literal["Paris", "Tokyo"]
    nights: int | None = pydantic.Field(ge=1, le=9)


class Trip(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^[A-Z]{3}$")
    stops: list[Stop] = pydantic.Field(min_length=1, max_length=3)


@BOTH
def test_the_sdk_parses_nested_models(server, model):
    answer = server.sdk.chat.completions.parse(
        model=model, messages=HELLO, response_format=Trip, n=4, seed=1, **PLAIN
    )
    assert [type(choice.message.parsed) for choice in answer.choices] == [Trip] * 4


@BOTH
@pytest.mark.parametrize("stream", [False, True])
def test_a_named_call_is_made_once_and_fits_its_schema(server, model, stream):
    choice = {"type": "function", "function": {"name": "weather"}}
    for seed in range(4):
        got = outcome(
            server, stream, model=model, tools=TOOLS, tool_choice=choice, seed=seed, **PLAIN
        )
        (call,) = got["calls"]
        assert (got["content"], call["name"], got["finish_reason"]) == ("", "weather", "tool_calls")
        jsonschema.validate(json.loads(call["arguments"]), TOOLS[0]["function"]["parameters"])


def test_a_required_call_starts_when_the_thinking_ends(server, tiny_tokenizer):
    bias = {tiny_tokenizer.convert_tokens_to_ids("</think>"): 4}
    body = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False, "seed": 2}
    got = outcome(server, True, model="xml", logit_bias=bias, **body)
    assert got["reasoning"]
    assert (got["content"], len(got["calls"]), got["finish_reason"]) == ("", 1, "tool_calls")


@BOTH
def test_a_call_that_is_cut_off_ends_as_length(server, model):
    body = {"model": model, "tools": TOOLS[:1], "tool_choice": "required"}
    got = outcome(server, False, **body, **PLAIN | {"max_tokens": 22})
    assert got["finish_reason"] == "length"


def test_json_object_opens_an_object(server):
    text = server.text(response_format={"type": "json_object"}, max_tokens=3)
    assert text.startswith(('{"', "{}"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"$ref": "#/$defs/absent"}, "absent"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "minimum"),
        ({"title": "a" * 2**20}, "limit"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_a_400(server, schema, cause, stream):
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    response = server.post(response_format=wanted, stream=stream)
    assert cause in error_of(response, 400, param="response_format")


def test_results_reach_the_prompt_in_the_order_of_their_calls(server):
    calls = [{"id": name, "function": {"name": "time"}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name * 9} for name in "ba"]
    messages = [*HELLO, {"role": "assistant", "tool_calls": calls}, *results]
    body = {"model": "json", "messages": messages, "return_token_strs": True}
    prompt = "".join(server.http.post("/tokenize", json=body).json()["token_strs"])
    assert prompt.index("a" * 9) < prompt.index("b" * 9)


def test_a_result_for_an_unknown_call_is_refused(server):
    turn = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "time"}}]}
    result = {"role": "tool", "tool_call_id": "b", "content": "Noon"}
    response = server.post(model="json", messages=[*user("Hi"), turn, result])
    assert "'b'" in error_of(response, 400, param="messages[2]")
    items = [*user("Hi"), {"call_id": "a", "name": "time", "arguments": "{}"}]
    body = {"model": "json", "input": [*items, {"call_id": "b", "output": "Noon"}]}
    assert "'b'" in error_of(server.http.post("/v1/responses", json=body), 400, param="input[2]")
    trimmed = server.post(model="json", messages=[result, *user("Hi")], max_tokens=1)
    assert trimmed.status_code == 200


def test_a_long_chain_of_references_does_not_overflow_the_stack(server):
    chain = {str(link): {"$ref": f"#/$defs/{link + 1}"} for link in range(9000)}
    schema = {"$ref": "#/$defs/0", "$defs": chain | {"9000": {"const": 1}}}
    wanted = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert server.text(model="json", response_format=wanted, **PLAIN) == "1"
