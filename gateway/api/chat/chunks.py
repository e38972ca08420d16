"""An answer's events, written as OpenAI's chunks."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from gateway.api.chat.completion import choice_logprobs
from gateway.api.pipeline import Answering
from gateway.api.screening import moderation_field
from gateway.api.wire.usage import usage
from gateway.generation import CallDelta, Delta, Finished

Chunk = dict[str, Any]


async def chunks(answer: Answering, *, choices: int, with_usage: bool) -> AsyncIterator[Chunk]:
    blank: Chunk = {**answer.envelope, "object": "chat.completion.chunk", "choices": []}
    if with_usage:
        blank["usage"] = None
    for index in range(choices):
        opening = {**blank, "choices": [_choice(index, {"role": "assistant", "content": ""})]}
        yield opening | moderation_field(None if index else answer.verdict)

    closing: list[Chunk] = []  # the last choice's end waits for the totals, which follow at once
    async for event in answer.events:
        if isinstance(event, Finished):
            closing += [{**blank, "usage": usage(event)}] if with_usage else []
            closing[-1]["timings"] = answer.stopwatch.timings(event.completion_tokens)
            continue
        for choice in _pieces(event):
            yield {**blank, "choices": [choice]}
        if event.finish_reason:
            end = _choice(event.choice, {}) | {"finish_reason": event.finish_reason}
            if choices := choices - 1:
                yield {**blank, "choices": [end]}
            else:
                closing.append({**blank, "choices": [end]})
    for chunk in closing:
        yield chunk


def _pieces(event: Delta) -> Iterator[dict[str, Any]]:
    """One kind of text a chunk, since some clients read only the first kind that they find."""
    deltas: list[dict[str, Any]] = []
    deltas += [{"reasoning_content": event.reasoning}] if event.reasoning else []
    deltas += [{"content": event.text}] if event.text else []
    deltas += [{"tool_calls": [_call(call)]} for call in event.calls]
    logprobs = choice_logprobs(event.logprobs) if event.logprobs else None
    for delta in deltas or ([{"content": ""}] if logprobs else []):
        yield _choice(event.choice, delta, logprobs)
        logprobs = None


def _choice(index: int, delta: dict[str, Any], logprobs: object = None) -> dict[str, Any]:
    return {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": None}


def _call(call: CallDelta) -> dict[str, Any]:
    if not call.id:
        return {"index": call.index, "function": {"arguments": call.arguments}}
    function = {"name": call.name, "arguments": call.arguments}
    return {"index": call.index, "id": call.id, "type": "function", "function": function}
