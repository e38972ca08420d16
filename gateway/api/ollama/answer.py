"""An answer's events as Ollama's objects: one for each piece, or one for the whole."""

import json
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import Any

from gateway.api.core.answers import Answering, by_choice, whole_calls
from gateway.api.core.moderation import moderation_field
from gateway.api.core.provenance import Provenance
from gateway.api.core.tools import is_whole
from gateway.api.core.transport.errors import error_body
from gateway.api.ollama.errors import ollama_error
from gateway.errors import GatewayError
from gateway.neutral.events import CallDelta, Delta, Finished, Logprob

Document = dict[str, Any]
Shape = Callable[[str, Document], Document]
"""Places an answer's text, and its thinking and calls, in a route's object."""


def as_message(text: str, extras: Document) -> Document:
    return {"message": {"role": "assistant", "content": text, **extras}}


def as_response(text: str, extras: Document) -> Document:
    return {"response": text, **extras}


def heading(model: str, origin: Provenance) -> Document:
    return {"model": model, "created_at": datetime.now(UTC), **origin}


async def whole_answer(answer: Answering, model: str, shape: Shape) -> Document:
    (deltas,), totals = by_choice([event async for event in answer.events])
    calls = [call for delta in deltas for call in delta.calls]
    whole = heading(model, answer.origin) | _content(deltas, calls, shape)
    return whole | _ending(answer, deltas[-1], totals)


async def streamed(answer: Answering, model: str, shape: Shape) -> AsyncIterator[Document]:
    """Ollama sends a call in one piece, so the calls wait for the answer's end."""
    calls: list[CallDelta] = []
    try:
        async for event in answer.events:
            if isinstance(event, Finished):
                totals = event
                continue
            last = event
            calls += event.calls
            ready = calls if event.finish_reason else []
            if event.text or event.reasoning or event.logprobs or ready:
                piece = _content([event], ready, shape)
                yield heading(model, answer.origin) | piece | {"done": False}
    except GatewayError as error:
        yield ollama_error(error_body(error))
    else:
        yield heading(model, answer.origin) | shape("", {}) | _ending(answer, last, totals)


def _content(deltas: list[Delta], calls: list[CallDelta], shape: Shape) -> Document:
    extras = {
        "thinking": "".join(delta.reasoning for delta in deltas),
        "tool_calls": [_call(call) for call in whole_calls(calls) if _is_usable(call)],
    }
    content = shape("".join(each.text for each in deltas), {k: v for k, v in extras.items() if v})
    if tokens := [token for delta in deltas for token in delta.logprobs]:
        content["logprobs"] = [
            _logprob(token.chosen) | {"top_logprobs": list(map(_logprob, token.alternatives))}
            for token in tokens
        ]
    return content


def _is_usable(call: CallDelta) -> bool:
    """A call that the limit on tokens has cut off has no object to show."""
    return bool(call.arguments.strip()) and is_whole(call.arguments)


def _call(call: CallDelta) -> Document:
    function = {"index": call.index, "name": call.name, "arguments": json.loads(call.arguments)}
    return {"id": call.id, "function": function}


def _logprob(token: Logprob) -> Document:
    text = token.piece.decode(errors="replace")
    return {"token": text, "logprob": token.logprob, "bytes": list(token.piece)}


def _ending(answer: Answering, last: Delta, totals: Finished) -> Document:
    before, after = (max(round(1e9 * seconds), 1) for seconds in answer.stopwatch.phases)
    return {
        "done": True,
        "done_reason": "length" if last.finish_reason == "length" else "stop",
        "total_duration": before + after,
        "load_duration": 0,  # a load is part of the wait for the first token
        "prompt_eval_count": totals.prompt_tokens,
        "prompt_eval_duration": before,
        "eval_count": totals.completion_tokens,
        "eval_duration": after,
        **moderation_field(answer.verdict),
    }
