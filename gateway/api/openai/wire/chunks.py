"""The fields around the choices of a chat or text completion, whole or streamed."""

from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from gateway.api.core.answers import Answering, by_choice
from gateway.api.core.moderation import moderation_field
from gateway.api.openai.wire.usage import usage
from gateway.neutral.events import Delta, Finished

Chunk = dict[str, Any]


def whole_answer(
    answer: Answering,
    kind: str,
    events: list[Delta | Finished],
    write: Callable[[list[Delta]], object],
) -> dict[str, Any]:
    choices, finished = by_choice(events)
    return {
        **answer.envelope,
        "object": kind,
        "choices": [write(deltas) for deltas in choices],
        "usage": usage(finished),
        "timings": answer.stopwatch.timings(finished.completion_tokens),
        **moderation_field(answer.verdict),
    }


async def chunks(
    answer: Answering,
    kind: str,
    openings: list[Chunk],
    write: Callable[[Delta], Iterable[Chunk]],
    *,
    choices: int,
    with_usage: bool,
) -> AsyncIterator[Chunk]:
    """Yield a chunk for each written choice. The first has the verdict, the last the timings."""
    blank: Chunk = {**answer.envelope, "object": kind, "choices": []}
    blank |= {"usage": None} if with_usage else {}
    once = moderation_field(answer.verdict)
    for choice in openings:
        yield blank | {"choices": [choice]} | once
        once = {}
    closing: list[Chunk] = []  # the last choice's end waits for the totals, which follow at once
    async for event in answer.events:
        if isinstance(event, Finished):
            closing += [blank | {"usage": usage(event)}] if with_usage else []
            closing[-1]["timings"] = answer.stopwatch.timings(event.completion_tokens)
            continue
        choices -= bool(event.finish_reason)
        for choice in write(event):
            chunk, once = blank | {"choices": [choice]} | once, {}
            if choices:
                yield chunk
            else:
                closing.append(chunk)
    for chunk in closing:
        yield chunk
