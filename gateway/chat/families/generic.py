"""Tools for any other template: taught in the system prompt, and written as plain turns.

The calls are written as Qwen and Hermes write them.
"""

import json
from itertools import groupby
from typing import Any

from gateway.chat.families.family import Family, Messages
from gateway.chat.families.qwen import CALL, END_CALL, JsonFormat

RESULT = "The tool returned:"  # a small model that is shown a pair of tags writes them itself
LESSON = f"""You have access to these tools:
<tools>
%s
</tools>

To use a tool, reply with only this:
{CALL}
{{"name": "the tool's name", "arguments": {{"a parameter": "its value"}}}}
{END_CALL}

Most messages need no tool: greetings, thanks, chat, writing and general knowledge. Answer those \
directly, in plain text. After a call, tell the user its result."""


def taught(messages: Messages, tools: list[dict[str, Any]]) -> Messages:
    """Add the tool instructions to the system prompt, after the client's own."""
    lesson = LESSON % "\n".join(_dumps(tool["function"]) for tool in tools)
    if messages and messages[0]["role"] == "system":
        first, *rest = messages
        return [first | {"content": f"{first['content']}\n\n{lesson}".lstrip("\n")}, *rest]
    return [{"role": "system", "content": lesson}, *messages]


def _history(messages: Messages) -> Messages:
    result: Messages = []
    for are_results, run in groupby(messages, lambda message: message["role"] == "tool"):
        if are_results:
            texts = (f"{RESULT}\n{message['content']}" for message in run)
            result.append({"role": "user", "content": "\n\n".join(texts)})
        else:
            result += map(_with_calls_as_text, run)
    return result


def _with_calls_as_text(message: dict[str, Any]) -> dict[str, Any]:
    plain = dict(message)
    functions = [call["function"] for call in plain.pop("tool_calls", [])]
    calls = [f"{CALL}\n{_dumps(function)}\n{END_CALL}" for function in functions]
    return plain | {"content": "\n".join(filter(None, [plain["content"], *calls]))}


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


GENERIC = Family("generic", JsonFormat, history=_history)
