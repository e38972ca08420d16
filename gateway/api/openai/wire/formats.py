"""Every way of asking for an answer of a given form: OpenAI's, vLLM's and llama-server's."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.tools import MAX_SCHEMA_BYTES, JsonObject, check_schemas
from gateway.errors import invalid, missing, unsupported
from gateway.neutral.requests import AnswerFormat, Schema

ANY_OBJECT: Schema = {"type": "object"}


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_SCHEMA_BYTES:
        raise ValueError(f"The JSON schema is over the limit of {MAX_SCHEMA_BYTES:,} bytes")
    return from_json(value, allow_inf_nan=False)


SchemaOrJson = Annotated[
    JsonObject, BeforeValidator(_parsed, json_schema_input_type=dict[str, Any] | str)
]
Regex = Annotated[str, Field(max_length=2**14)]
Gbnf = Annotated[str, Field(max_length=2**16)]
Choices = Annotated[
    list[Annotated[str, Field(max_length=1024)]],
    Field(min_length=1, max_length=1000, fail_fast=True),
]


class JsonSchema(WireModel):
    name: Name | None = None
    json_schema: JsonObject | None = Field(None, alias="schema")
    strict: bool | None = None


class TextFormat(JsonSchema):
    type: Literal["text", "json_object", "json_schema"]

    def to_format(self, param: str) -> AnswerFormat | None:
        return self._described_by(self, param, param)

    def _described_by(self, described: JsonSchema, param: str, place: str) -> AnswerFormat | None:
        if self.type == "text":
            return None
        if described.json_schema is None:
            if self.type == "json_schema":
                raise missing(f"{param}.schema")
            return AnswerFormat(ANY_OBJECT, param)
        strict = described.strict is not False
        return AnswerFormat(described.json_schema, param, strict, f"{place}.schema")


class ResponseFormat(TextFormat):
    """OpenAI nests the schema, and llama-server also takes it beside the type."""

    nested: JsonSchema | None = Field(None, alias="json_schema")

    def to_format(self, param: str) -> AnswerFormat | None:
        if self.nested and self.nested.json_schema is not None:
            return self._described_by(self.nested, param, f"{param}.json_schema")
        return super().to_format(param)


class StructuredOutputs(WireModel):
    json_schema: SchemaOrJson | None = Field(None, alias="json")
    regex: Regex | None = None
    choice: Choices | None = None
    grammar: Gbnf | None = None
    json_object: bool = False
    structural_tag: Any = None
    whitespace_pattern: Any = None
    disable_additional_properties: bool = False

    def formats(self, param: str) -> list[AnswerFormat]:
        for name in ("structural_tag", "whitespace_pattern", "disable_additional_properties"):
            if getattr(self, name):
                raise unsupported(f"{param}.{name}")
        schema = ANY_OBJECT if self.json_schema is None and self.json_object else self.json_schema
        return _formats(f"{param}.", schema, self.regex, self.choice, self.grammar)


class FormatFields(WireModel):
    guided_json: SchemaOrJson | None = None
    guided_regex: Regex | None = None
    guided_choice: Choices | None = None
    guided_grammar: Gbnf | None = None
    structured_outputs: StructuredOutputs = StructuredOutputs()
    json_schema: SchemaOrJson | None = None
    grammar: Gbnf | None = None

    def answer_format(self, own: AnswerFormat | None) -> AnswerFormat | None:
        """Return the format asked for, here or in the route's `own` field. Refuse a conflict."""
        guided = self.guided_json, self.guided_regex, self.guided_choice, self.guided_grammar
        asked = [own] if own else []
        asked += _formats("guided_", *guided)
        asked += self.structured_outputs.formats("structured_outputs")
        if self.json_schema is not None:
            asked.append(AnswerFormat(self.json_schema, "json_schema"))
        if self.grammar:
            asked.append(AnswerFormat(param="grammar", gbnf=self.grammar))
        if any(each.is_schema and each.schema is not ANY_OBJECT for each in asked):
            asked = [each for each in asked if each.schema is not ANY_OBJECT]
        for other in asked[1:]:
            if _demand(other) != _demand(asked[0]):
                raise invalid(other.param, f"It asks for another form than {asked[0].param}")
        if asked:
            check_schemas([asked[0].schema], asked[0].param)
        return asked[0] if asked else None


def _formats(
    prefix: str,
    schema: Schema | None,
    regex: str | None,
    choices: list[str] | None,
    gbnf: str | None,
) -> list[AnswerFormat]:
    """List the formats that are set. Clients send an empty string for an unused one."""
    formats = [] if schema is None else [AnswerFormat(schema, f"{prefix}json")]
    formats += [AnswerFormat(param=f"{prefix}regex", regex=regex)] if regex else []
    formats += [AnswerFormat(param=f"{prefix}choice", choices=choices)] if choices else []
    return formats + ([AnswerFormat(param=f"{prefix}grammar", gbnf=gbnf)] if gbnf else [])


def _demand(wanted: AnswerFormat) -> tuple[object, ...]:
    return wanted.schema, wanted.regex, wanted.choices, wanted.gbnf
