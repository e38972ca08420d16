"""Refuses or narrows the JSON schemas on which llguidance crashes, or allows an invalid value."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from gateway.neutral.requests import Schema

MAX_PARTS = 10_000  # llguidance's compiler recurses over a schema's parts
MAX_MEMBERS, MAX_PATTERNS = 1000, 64  # it takes quadratic time over an object's members
MAX_REMAINDERS = 10**5  # it tabulates the remainders of each multipleOf
EXACT_INTEGERS = 2**53  # llguidance holds numbers as floats
WIDEST_BOUND = 9 * 10**18  # it crashes at the ends of int64
OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
# Any other keyword is an annotation, and allows every value.
ASSERTIONS = OBJECT_KEYWORDS | {
    *("$ref", "$dynamicRef", "$recursiveRef"),
    *("allOf", "anyOf", "oneOf", "not", "if", "enum", "const"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "minItems", "maxItems"),
    *("uniqueItems", "contains", "minContains", "maxContains"),
    *("patternProperties", "unevaluatedProperties", "propertyNames", "minProperties"),
    *("maxProperties", "dependencies", "dependentRequired", "dependentSchemas"),
}
_INWARDS = {"minimum": 1, "exclusiveMinimum": 1, "maximum": -1, "exclusiveMaximum": -1}
_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_LISTS = ("properties", "patternProperties", "required", "prefixItems")
_VALUES = {"const", "enum", "default", "examples"}


class Unenforceable(Exception):
    """No grammar can enforce a schema. The message names the keyword."""


def rewritten(node: Any, change: Callable[[Schema], Schema]) -> Any:
    """Return a copy with `change` applied to the schema and to each schema inside it."""
    if isinstance(node, list):
        return [rewritten(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    result = {}
    for key, value in node.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            result[key] = {name: rewritten(each, change) for name, each in value.items()}
        else:
            result[key] = value if key in _VALUES else rewritten(value, change)
    return change(result)


def enforceable(schema: Schema) -> Schema:
    parts, divisors = 0, []

    def visit(part: Schema) -> Schema:
        nonlocal parts
        sizes = {key: len(part[key]) for key in _LISTS if isinstance(part.get(key), list | dict)}
        listed = part["enum"] if isinstance(part.get("enum"), list) else []
        for key, values in (("const", [part.get("const")]), ("enum", listed)):
            sizes[key] = sum(1 for value in values for _ in _inside(value))
        for key, size in sizes.items():
            if size > (most := MAX_PATTERNS if key == "patternProperties" else MAX_MEMBERS):
                raise Unenforceable(f"{key} has more than the limit of {most:,} members")
        parts += 1 + sum(sizes.values())
        if type(divisor := part.get("multipleOf")) in (int, float):
            digits = Decimal(str(divisor)).normalize().as_tuple().digits
            divisors.append(max(int(part["multipleOf"]), int(Decimal((0, digits, 0))), 1))
        if parts > MAX_PARTS:
            raise Unenforceable(f"it has more than the limit of {MAX_PARTS:,} parts")
        if len(divisors) * math.lcm(*set(divisors)) > MAX_REMAINDERS:
            raise Unenforceable("multipleOf has too many digits")
        return _narrowed(part)

    result: Schema = rewritten(schema, visit)
    return result


def _narrowed(schema: Schema) -> Schema:
    """Exclude the few edge values that llguidance gets wrong, or raise Unenforceable."""
    for keyword in ("const", "enum"):
        numbers = (each for each in _inside([schema.get(keyword)]) if type(each) in (int, float))
        if any(abs(number) > EXACT_INTEGERS for number in numbers):
            raise Unenforceable(f"{keyword} has a number beyond 2^53")
    match schema.get("minProperties"), schema.get("required", []):
        case int(least), list(required) if least > len(required) + 1:  # a key could come twice
            raise Unenforceable("minProperties asks for more than one that is not required")
    bounds = [key for key in _INWARDS if type(schema.get(key)) in (int, float)]
    return schema | {keyword: _bound(keyword, schema[keyword]) for keyword in bounds}


def _bound(keyword: str, value: float) -> float:
    inwards = _INWARDS[keyword]
    if inwards * value > EXACT_INTEGERS:
        raise Unenforceable(f"{keyword} allows only numbers beyond 2^53")
    if abs(value) > EXACT_INTEGERS:
        return -inwards * (min(int(abs(value)), WIDEST_BOUND) // 10**6 * 10**6)
    if keyword.startswith("exclusive") and value == int(value):  # (0, 0.5] would allow 0
        return value + inwards * max(1e-12, math.ulp(value))
    return value


def _inside(value: Any) -> Iterator[Any]:
    """Yield every value within a list or an object, at any depth."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield each
            yield from _inside(each)
