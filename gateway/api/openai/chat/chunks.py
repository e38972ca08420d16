"""An answer's events, written as OpenAI's chat chunks."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from gateway.api.core.answers import Answering
from gateway.api.openai.chat.completion import choice_logprobs
from gateway.api.openai.wire.chunks import Chunk, chunks
from gateway.neutral.events import CallDelta, Delta


def chat_chunks(answer: Answering, *, choices: int, with_usage: bool) -> AsyncIterator[Chunk]:
    openings = [_choice(index, {"role": "assistant", "content": ""}) for index in range(choices)]
    kind = "chat.completion.chunk"
    return chunks(answer, kind, openings, _write, choices=choices, with_usage=with_usage)


def _write(event: Delta) -> Iterator[Chunk]:
    """Yield a chunk for each kind of text, since some clients read only the first kind."""
    deltas: list[dict[str, Any]] = []
    deltas += [{"reasoning_content": event.reasoning}] if event.reasoning else []
    deltas += [{"content": event.text}] if event.text else []
    deltas += [{"tool_calls": [_call(call)]} for call in event.calls]
    logprobs = choice_logprobs(event.logprobs) if event.logprobs else None
    if logprobs and not deltas:
        deltas.append({"content": ""})
    for delta in deltas:
        yield _choice(event.choice, delta, logprobs)
        logprobs = None
    if event.finish_reason:
        yield _choice(event.choice, {}) | {"finish_reason": event.finish_reason}


def _choice(index: int, delta: dict[str, Any], logprobs: object = None) -> Chunk:
    return {"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": None}


def _call(call: CallDelta) -> dict[str, Any]:
    kind, key = ("custom", "input") if call.is_custom else ("function", "arguments")
    if not call.id:
        return {"index": call.index, kind: {key: call.arguments}}
    called = {"name": call.name, key: call.arguments}
    return {"index": call.index, "id": call.id, "type": kind, kind: called}
