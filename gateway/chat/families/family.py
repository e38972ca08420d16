"""The description of a model family: its tool format, think tags, markers and history form.

A family works offline, on the GGUF's own vocabulary. That rules out `openai-harmony` and
`mistral-common`, which each need a tokenizer file that a GGUF does not carry.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.chat.output.shape import THINK_TAGS, Framing, ThinkTags
from gateway.chat.tools.format import ToolFormat

Messages = list[dict[str, Any]]  # as a template takes them, with every client's text quoted


@dataclass(frozen=True)
class Family:
    name: str
    tool_format: type[ToolFormat]
    tags: ThinkTags | None = THINK_TAGS
    markers: tuple[str, ...] = ()
    """Tokens that the parser must see, and that no client may write, even as the assistant."""
    history: Callable[[Messages], Messages] = list
    """Converts messages to the form that the family's templates expect."""
    framing: Framing | None = None
    efforts: tuple[str, ...] = ()
    """The only valid reasoning efforts, for a model that always thinks. Templates accept any."""
    tools_join_first_turn: bool = False
    """Whether, given tools, the template treats the first turn as the user's, whoever wrote it."""


def one_call_a_turn(messages: Messages) -> Messages:
    """Split each message with several calls into one turn per call, followed by its result."""
    result: Messages = []
    later: deque[dict[str, Any]] = deque()
    ids: set[str] = set()  # of the calls in `later`

    def next_call() -> dict[str, Any]:
        call = later.popleft()
        ids.discard(call["id"])
        return {"role": "assistant", "content": "", "tool_calls": [call]}

    for message in messages:
        if message["role"] == "tool":
            if later and result[-1]["role"] == "tool":
                result.append(next_call())
            while message.get("tool_call_id") in ids:
                result.append(next_call())  # the calls before it have no result
        else:
            result += [next_call() for _ in range(len(later))]
            if calls := message.get("tool_calls"):
                message = message | {"tool_calls": calls[:1]}
                later.extend(calls[1:])
                ids.update(call["id"] for call in later)
        result.append(message)
    return result + [next_call() for _ in range(len(later))]
