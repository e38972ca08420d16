import json

import jsonschema
import pytest

from tests.support.answers import function
from tests.support.server import serve, user

WORD = {"type": "string", "maxLength": 12}
SCHEMAS = [
    {"type": "array", "items": {"type": "integer", "minimum": -5, "maximum": 99}, "maxItems": 3},
    {"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"},
    {"type": "string", "format": "date"},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1, "multipleOf": 0.25},
    {"anyOf": [{"enum": ["é", "你好", 'a"b', None]}, {"type": "boolean"}]},
    {"type": "array", "prefixItems": [WORD, {"const": 1}], "items": False, "minItems": 2},
    {"type": "object", "properties": {"a": WORD, "b": WORD}, "required": ["b"]},
    {"type": "object", "additionalProperties": {"type": "boolean"}, "maxProperties": 1},
    {"allOf": [{"type": "string", "minLength": 3}, WORD]},
    {
        "type": "object",
        "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}},
        "required": ["next"],
        "additionalProperties": False,
    },
]


@pytest.fixture(scope="module")
def real(tmp_path_factory, smollm2):
    with serve(
        tmp_path_factory.mktemp("real"), [{"id": "smollm2", "source": smollm2, "threads": 1}]
    ) as server:
        yield server


def test_smollm2_answers_a_question(real):
    body = {"messages": user("What is the capital of France?"), "temperature": 0}
    assert "Paris" in real.text(**body, max_tokens=12)


def test_of_200_sampled_answers_all_that_finish_validate(real):
    finished = 0
    for schema in SCHEMAS:
        wanted = {"type": "json_schema", "json_schema": {"name": "value", "schema": schema}}
        body = {"messages": user("Answer in JSON."), "response_format": wanted, "seed": 0}
        for choice in real.chat(**body, n=20, max_tokens=32)["choices"]:
            if choice["finish_reason"] == "stop":
                value = json.loads(choice["message"]["content"])
                jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())
                finished += 1
    assert finished > 150


def test_smollm2_carries_on_from_a_final_message(real):
    begun = {"role": "assistant", "content": "The capital of France is"}
    body = {"messages": [*user("What is the capital of France?"), begun], "temperature": 0}
    assert real.text(**body, continue_final_message=True, max_tokens=3).startswith(" Paris")


def test_smollm2_calls_a_tool_in_the_generic_format(real):
    tools = [function("weather", ["city"], city={"enum": ["Oslo", "Paris"]})]
    answer = real.sdk.chat.completions.create(
        model="smollm2",
        messages=user("What is the weather in Paris?"),
        tools=tools,
        tool_choice="required",
        parallel_tool_calls=False,
        temperature=0,
    )
    (call,) = answer.choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", '{"city": "Paris"}')
    card = real.http.get("/v1/models/smollm2").json()
    assert (card["family"], card["tool_format"]) == ("generic", "generic")
