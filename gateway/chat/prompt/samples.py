"""The made-up conversations that a template is tried on."""

from typing import Any

from gateway.chat.families.family import Messages
from gateway.neutral.requests import Tool

THOUGHT = "probe-thought"
ARGUMENTS = {"city": "Le Mans", "days": 3}
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "description": "How long"},
    },
    "required": ["city"],
}
TOOL = Tool("probe_tool", "Looks it up", PARAMETERS)
FUNCTION = {"name": TOOL.name, "description": TOOL.description, "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]


def text_at(index: int) -> str:
    return f"probe-text-{index}"


def conversation(roles: str, *, thinking: bool = False) -> Messages:
    """Make a message for each role. The role `call` is an assistant that calls the tool."""
    messages = []
    for index, role in enumerate(roles.split()):
        message: dict[str, Any] = {"role": role, "content": text_at(index)}
        if role == "call":
            function = {"name": TOOL.name, "arguments": ARGUMENTS}
            call = {"id": "probe0001", "type": "function", "function": function}
            message = {"role": "assistant", "content": "", "tool_calls": [call]}
        elif role == "tool":
            message["tool_call_id"] = "probe0001"
        if thinking and message["role"] == "assistant":
            message["reasoning_content"] = THOUGHT
        messages.append(message)
    return messages
