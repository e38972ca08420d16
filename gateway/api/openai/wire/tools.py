"""The format that an answer is asked to have."""

from pydantic import Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.tools import JsonObject, check_schemas
from gateway.errors import missing
from gateway.neutral.requests import AnswerFormat


class JsonSchema(WireModel):
    name: Name | None = None
    json_schema: JsonObject | None = Field(None, alias="schema")


def answer_format(kind: str, described: JsonSchema | None, param: str) -> AnswerFormat | None:
    if kind != "json_schema":
        return AnswerFormat({"type": "object"}, param) if kind == "json_object" else None
    if not described or described.json_schema is None:
        raise missing(f"{param}.schema")
    check_schemas([described.json_schema], param)
    return AnswerFormat(described.json_schema, param)
