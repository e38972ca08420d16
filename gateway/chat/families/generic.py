"""Tools for any other template: taught in the system prompt, and written as plain turns.

The calls are Qwen's and Hermes's, the format that most models have seen in their training.
"""

import json
from typing import Any

from gateway.chat.families.family import Family, Messages
from gateway.chat.families.qwen import CALL, END_CALL, JsonFormat

RESULT, END_RESULT = "<tool_response>", "</tool_response>"
LESSON = f"""You have access to these tools:
<tools>
%s
</tools>

When a tool can serve the user's request, call it. Reply with only this, once for each call:
{CALL}
{{"name": "the tool's name", "arguments": {{"a parameter": "its value"}}}}
{END_CALL}

The result comes back in a tool_response. Use it to answer the user.
When no tool fits the request, answer in plain text."""


def taught(messages: Messages, tools: list[dict[str, Any]]) -> Messages:
    """The lesson follows the client's own instructions."""
    lesson = LESSON % "\n".join(_dumps(tool["function"]) for tool in tools)
    if messages and messages[0]["role"] == "system":
        first, *rest = messages
        return [first | {"content": f"{first['content']}\n\n{lesson}".lstrip("\n")}, *rest]
    return [{"role": "system", "content": lesson}, *messages]


def _history(messages: Messages) -> Messages:
    result: Messages = []
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            text = f"{RESULT}\n{message['content']}\n{END_RESULT}"
            if index and messages[index - 1]["role"] == "tool":
                result[-1]["content"] += f"\n{text}"
            else:
                result.append({"role": "user", "content": text})
        elif "tool_calls" in message:
            plain = dict(message)
            calls = [
                f"{CALL}\n{_dumps(c['function'])}\n{END_CALL}" for c in plain.pop("tool_calls")
            ]
            result.append(plain | {"content": "\n".join(filter(None, [plain["content"], *calls]))})
        else:
            result.append(message)
    return result


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


GENERIC = Family("generic", JsonFormat, history=_history)
