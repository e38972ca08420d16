"""Other ways to write the parts of a tool's schema that some templates fail on.

Only the prompt gets them. The grammar is built from the schema as it was sent.
"""

import json
from collections.abc import Callable
from typing import Any

from gateway.chat.prompt.recognition import Render
from gateway.chat.prompt.samples import FUNCTION, conversation
from gateway.neutral.requests import Schema

Repair = Callable[[Schema], Schema]


def needed_repairs(render: Render) -> list[Repair]:
    def takes(parameter: Schema) -> bool:
        described = parameter | {"description": "Any"}
        parameters: dict[str, Any] = {"type": "object", "properties": {"a": described}}
        tool = {"type": "function", "function": FUNCTION | {"parameters": parameters}}
        return bool(render(conversation("user"), [tool]))

    samples: dict[Repair, Schema] = {
        _null_as_nullable: {"type": ["string", "null"]},  # for Hermes
        _default_as_text: {"type": "integer", "enum": [1], "default": 1},  # for gpt-oss
    }
    return [fix for fix, sample in samples.items() if not takes(sample) and takes(fix(sample))]


def _null_as_nullable(schema: Schema) -> Schema:
    types = schema.get("type")
    if isinstance(types, list) and "null" in types:
        return schema | {"type": [each for each in types if each != "null"], "nullable": True}
    return schema


def _default_as_text(schema: Schema) -> Schema:
    default = schema.get("default", "")
    if schema.keys() & {"enum", "oneOf"} and not isinstance(default, str):
        return schema | {"default": json.dumps(default, ensure_ascii=False)}
    return schema
