"""Writes an answer as Anthropic's stream events, or as one whole message."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal, NotRequired

from msgspec.structs import replace
from typing_extensions import TypedDict

from gateway.api.anthropic.errors import messages_error
from gateway.api.core.answers import Answering, Timings
from gateway.api.core.moderation import moderation_field
from gateway.api.core.provenance import Provenance
from gateway.api.core.tools import is_whole, read_arguments
from gateway.api.core.transport.errors import error_body
from gateway.errors import GatewayError
from gateway.neutral.events import Delta, Finished

Event = dict[str, Any]

SIGNATURE = "unsigned"  # clients drop thinking that has none. Nothing here checks one.
EMPTY_BLOCKS = {"thinking": {"thinking": "", "signature": ""}, "text": {"text": ""}}


class Usage(TypedDict):
    input_tokens: int
    cache_creation_input_tokens: int
    cache_read_input_tokens: int
    output_tokens: int
    output_tokens_details: dict[str, int]


class AnswerMessage(Provenance):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    model: str
    content: list[dict[str, Any]]
    stop_reason: str | None
    stop_sequence: str | None
    usage: Usage
    timings: Timings
    moderation: NotRequired[dict[str, Any]]


async def stream_events(answer: Answering, max_tokens: int) -> AsyncIterator[Event]:
    """Yield events that each name the backend, ending in `message_stop` or one `error`."""
    origin = answer.origin
    try:
        async for event in _events(answer, max_tokens):
            yield {**event, **origin}
    except GatewayError as error:
        yield {**messages_error(error_body(error), error.status), **origin}


async def whole_message(answer: Answering, max_tokens: int) -> dict[str, Any]:
    """Gather the message from the stream's own events, so that the two cannot differ."""
    message: dict[str, Any] = {}
    pieces: list[str] = []
    async for event in _events(answer, max_tokens):
        match event["type"]:
            case "message_start":
                message = event["message"]
            case "content_block_start":
                message["content"].append(event["content_block"])
            case "content_block_delta":
                pieces += [
                    event["delta"].get(key, "") for key in ("text", "thinking", "partial_json")
                ]
            case "content_block_stop":
                _fill(message["content"][-1], "".join(pieces))
                pieces.clear()
            case "message_delta":
                message |= event["delta"] | {"usage": event["usage"], "timings": event["timings"]}
    return message


def _fill(block: dict[str, Any], text: str) -> None:
    if block["type"] == "text":
        block["text"] = text
    elif block["type"] == "thinking":
        block |= {"thinking": text, "signature": SIGNATURE}
    elif is_whole(text):  # a call that max_tokens cut off keeps its empty input
        block["input"] = read_arguments(text, "input")


async def _events(answer: Answering, max_tokens: int) -> AsyncIterator[Event]:
    message = {
        "id": answer.envelope["id"],
        "type": "message",
        "role": "assistant",
        "model": answer.envelope["model"],
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(Finished("", answer.prompt_tokens, completion_tokens=0)),
        **answer.origin,
        **moderation_field(answer.verdict),
    }
    yield {"type": "message_start", "message": message}
    blocks, last = BlockWriter(), Delta("", 0, "", finish_reason="length")
    async for event in answer.events:
        if isinstance(event, Finished):
            totals = (
                event if max_tokens else replace(event, completion_tokens=0, reasoning_tokens=0)
            )
            for written in blocks.close():
                yield written
            yield {
                "type": "message_delta",
                "delta": _ending(last, totals.completion_tokens, max_tokens),
                "usage": _usage(totals),
                "timings": answer.stopwatch.timings(event.completion_tokens),
            }
        elif max_tokens:
            last = event
            for written in blocks.write(event):
                yield written
    yield {"type": "message_stop"}


class BlockWriter:
    """Writes deltas as content blocks. One block is open at a time, until the next begins."""

    def __init__(self) -> None:
        self._index = -1
        self._open: str | None = None

    def write(self, delta: Delta) -> Iterator[Event]:
        for call in delta.calls:
            if not call.id:  # it continues the open call, so it comes first in this delta
                yield self._delta("input_json_delta", partial_json=call.arguments)
        for kind, text in (("thinking", delta.reasoning), ("text", delta.text)):
            if text:
                if self._open != kind:
                    yield from self._start(kind, **EMPTY_BLOCKS[kind])
                yield self._delta(f"{kind}_delta", **{kind: text})
        for call in delta.calls:
            if call.id:
                yield from self._start("tool_use", id=call.id, name=call.name, input={})
                yield self._delta("input_json_delta", partial_json=call.arguments)

    def close(self) -> Iterator[Event]:
        if self._open == "thinking":
            yield self._delta("signature_delta", signature=SIGNATURE)
        if self._open:
            yield {"type": "content_block_stop", "index": self._index}
        self._open = None

    def _start(self, kind: str, **fields: object) -> Iterator[Event]:
        yield from self.close()
        self._index, self._open = self._index + 1, kind
        block = {"type": kind, **fields}
        yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _delta(self, kind: str, **fields: str) -> Event:
        delta = {"type": kind, **fields}
        return {"type": "content_block_delta", "index": self._index, "delta": delta}


def _ending(last: Delta, generated: int, max_tokens: int) -> dict[str, str | None]:
    if last.finish_reason == "length":
        reason = "max_tokens" if generated >= max_tokens else "model_context_window_exceeded"
    elif last.finish_reason == "tool_calls":
        reason = "tool_use"
    elif last.stop_string:
        return {"stop_reason": "stop_sequence", "stop_sequence": last.stop_string}
    else:
        reason = "end_turn"
    return {"stop_reason": reason, "stop_sequence": None}


def _usage(totals: Finished) -> Usage:
    """Split the prompt into Anthropic's three input counts. Filling the cache costs nothing."""
    return {
        "input_tokens": totals.prompt_tokens - totals.cached_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": totals.cached_tokens,
        "output_tokens": totals.completion_tokens,
        "output_tokens_details": {"thinking_tokens": totals.reasoning_tokens},
    }
