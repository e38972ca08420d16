"""What a model writes, in each tool format, and what a client makes of an answer."""

import json

from gateway.chat.families.qwen import JsonFormat
from gateway.chat.families.qwen_xml import XmlFormat


def call_text(tool_format, name, /, **arguments):
    if tool_format is JsonFormat:
        body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        return f"<tool_call>\n{body}\n</tool_call>"
    assert tool_format is XmlFormat
    values = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in arguments.items()}
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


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
