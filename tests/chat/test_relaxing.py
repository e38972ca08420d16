import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.output.lark import json_value
from gateway.chat.output.relaxing import MOST_TRIALS, relaxed
from gateway.chat.output.schemas import Unenforceable
from gateway.sampling.constraint import GrammarCompiler

ZOD_EMAIL = {
    "type": "string",
    "pattern": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9\-]+\.)+[A-Za-z]{2,}$",  # noqa: E501
}
check = GrammarCompiler(None).check


def holds(schema):
    try:
        return not check(f"start: {json_value(schema)}")
    except Unenforceable:
        return False


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def test_only_the_keyword_that_cannot_be_held_is_left_out():
    code = {"type": "string", "pattern": "^[A-Z]{3}$"}
    rest, named = relaxed(record(to=ZOD_EMAIL, code=code), holds, "p")
    assert rest == record(to={"type": "string"}, code=code)
    assert named == ["p.properties.to.pattern"]


def test_a_property_may_have_a_keywords_name():
    rest, named = relaxed(record(pattern={"type": "array", "uniqueItems": True}), holds, "p")
    assert rest == record(pattern={"type": "array"})
    assert named == ["p.properties.pattern.uniqueItems"]


def test_overlapping_branches_stay_as_alternatives():
    branches = [{"type": "integer"}, {"type": "number"}]
    assert relaxed({"oneOf": branches}, holds, "p") == ({"anyOf": branches}, ["p.oneOf"])


def test_a_tagged_union_stays_exclusive():
    union = {"oneOf": [record(kind={"const": "a"}, to=ZOD_EMAIL), record(kind={"const": "b"})]}
    assert relaxed(union, holds, "p")[1] == ["p.oneOf[0].properties.to.pattern"]


def test_references_are_followed_to_the_keyword():
    schema = record(to={"$ref": "#/$defs/email"}) | {"$defs": {"email": ZOD_EMAIL}}
    assert relaxed(schema, holds, "p")[1] == ["p.$defs.email.pattern"]


@pytest.mark.parametrize("count", [20, 900])
def test_many_faults_cost_a_bounded_number_of_trials_and_one_name(count):
    trials = []
    schema = record(**{f"to{index}": ZOD_EMAIL for index in range(count)})
    rest, named = relaxed(schema, lambda each: trials.append(1) or holds(each), "p")
    assert named == ["p"]
    assert len(trials) <= MOST_TRIALS + 1
    assert rest["required"] == schema["required"]


LEAVES = st.sampled_from(
    [
        ZOD_EMAIL,
        {"type": "integer", "minimum": 1},
        {"type": "string", "format": "binary"},
        {"not": {"type": "string"}},
        {"patternProperties": {"(?=a)": {}}, "additionalProperties": False},
        {"enum": ["a", 1, None]},
    ]
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds(lambda a: record(a=a), inner),
        st.builds(lambda a: {"type": "array", "items": a, "uniqueItems": True}, inner),
        st.builds(lambda a, b: {"oneOf": [a, b]}, inner, inner),
        st.builds(lambda a, b: {"prefixItems": [a], "items": b}, inner, inner),
    ),
    max_leaves=4,
)
SCALARS = ["a", "a@b.cd", 0, 1, None]
VALUES = [*SCALARS, *([each] for each in SCALARS), *({"a": each} for each in SCALARS), [1, "a"], {}]


@given(SCHEMAS)
def test_what_is_left_can_be_held_and_allows_all_that_the_schema_did(schema):
    before = json.dumps(schema)
    rest, named = relaxed(schema, holds, "p")
    assert holds(rest)
    assert bool(named) == (rest != schema)
    assert json.dumps(schema) == before
    for value in filter(jsonschema.Draft202012Validator(schema).is_valid, VALUES):
        jsonschema.Draft202012Validator(rest).validate(value)
