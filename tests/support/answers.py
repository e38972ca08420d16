"""What a model writes, in each tool format, and what a client makes of an answer."""

import json

from gateway.chat.families.gemma4 import QUOTE, GemmaFormat
from gateway.chat.families.glm import GlmFormat
from gateway.chat.families.llama3 import LlamaFormat
from gateway.chat.families.mistral import MistralFormat, MistralListFormat
from gateway.chat.families.qwen import JsonFormat
from gateway.chat.families.qwen_xml import XmlFormat

# Those in which text and any number of calls can follow each other.
FORMATS_IN_TEXT = [JsonFormat, XmlFormat, GlmFormat, MistralFormat, GemmaFormat]
ALL_FORMATS = [*FORMATS_IN_TEXT, MistralListFormat, LlamaFormat]


def call_text(tool_format, name, /, **arguments):
    whole = _dumps({"name": name, "arguments": arguments})
    bare = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in arguments.items()}
    xml = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in bare.items())
    glm = "".join(f"<arg_key>{k}</arg_key><arg_value>{v}</arg_value>" for k, v in bare.items())
    return {
        JsonFormat: f"<tool_call>\n{whole}\n</tool_call>",
        XmlFormat: f"<tool_call>\n<function={name}>\n{xml}</function>\n</tool_call>",
        GlmFormat: f"<tool_call>{name}{glm}</tool_call>",
        MistralFormat: f"[TOOL_CALLS]{name}[ARGS]{_dumps(arguments)}",
        MistralListFormat: f"[TOOL_CALLS][{whole}]",
        LlamaFormat: "<|python_tag|>" + _dumps({"name": name, "parameters": arguments}),
        GemmaFormat: f"<|tool_call>call:{name}{_gemma(arguments)}<tool_call|>",
    }[tool_format]


def _dumps(value):
    return json.dumps(value, ensure_ascii=False)


def _gemma(value):
    match value:
        case str():
            return QUOTE + value + QUOTE
        case list():
            return f"[{','.join(map(_gemma, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_gemma(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def function(name, required=(), strict=False, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    described = {"name": name, "parameters": parameters, "strict": strict}
    return {"type": "function", "function": described}


def outcome(server, stream, **body):
    """The first choice, in one shape for plain and streamed answers."""
    if stream:
        choices = [choice for chunk in server.chunks(**body) for choice in chunk["choices"]]
        parts = [choice["delta"] for choice in choices]
    else:
        choices = server.chat(**body)["choices"]
        parts = [choices[0]["message"]]
    calls = []
    for piece in (piece for part in parts for piece in part.get("tool_calls", [])):
        if "id" in piece:
            assert piece.get("index", len(calls)) == len(calls)
            calls.append({"id": piece["id"], "name": piece["function"]["name"], "arguments": ""})
        calls[piece.get("index", -1)]["arguments"] += piece["function"]["arguments"]
    assert len({call.pop("id") for call in calls}) == len(calls)
    return {
        "content": "".join(part.get("content") or "" for part in parts),
        "reasoning": "".join(part.get("reasoning_content") or "" for part in parts),
        "calls": calls,
        "finish_reason": choices[-1]["finish_reason"],
    }
