"""One stream of events, written as OpenAI's chunks or gathered into its completion."""

from collections.abc import AsyncIterator
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from gateway.api.provenance import Provenance
from gateway.generation import Delta, Finished, FinishReason, Logprob, TokenLogprobs


class TopLogprob(TypedDict):
    token: str
    logprob: float
    bytes: list[int]


class TokenLogprob(TopLogprob):
    top_logprobs: list[TopLogprob]


class ChoiceLogprobs(TypedDict):
    content: list[TokenLogprob]
    refusal: None


class PromptTokensDetails(TypedDict):
    cached_tokens: int


class Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokensDetails


class Envelope(Provenance):
    """What a completion and each of its chunks have in common."""

    id: str
    created: int
    model: str


class AnswerMessage(TypedDict):
    role: Literal["assistant"]
    content: str
    refusal: None


class CompletionChoice(TypedDict):
    index: int
    message: AnswerMessage
    logprobs: ChoiceLogprobs | None
    finish_reason: FinishReason | None


class ChatCompletion(Envelope):
    object: Literal["chat.completion"]
    choices: list[CompletionChoice]
    usage: Usage


class ChunkDelta(TypedDict, total=False):
    role: Literal["assistant"]
    content: str


class ChunkChoice(TypedDict):
    index: int
    delta: ChunkDelta
    logprobs: ChoiceLogprobs | None
    finish_reason: FinishReason | None


async def completion(
    envelope: Envelope, events: AsyncIterator[Delta | Finished], *, choices: int, logprobs: bool
) -> ChatCompletion:
    answers: list[list[Delta]] = [[] for _ in range(choices)]
    async for event in events:
        if isinstance(event, Delta):
            answers[event.choice].append(event)
        else:
            totals = _usage(event)
    return {
        **envelope,
        "object": "chat.completion",
        "choices": [_whole_choice(deltas, logprobs) for deltas in answers],
        "usage": totals,
    }


async def chunks(
    envelope: Envelope, events: AsyncIterator[Delta | Finished], *, choices: int, usage: bool, verdict: dict[str, Any]
) -> AsyncIterator[dict[str, Any]]:
    blank: dict[str, Any] = {**envelope, "object": "chat.completion.chunk", "choices": []}
    if usage:
        blank["usage"] = None

    def chunk(
        index: int,
        delta: ChunkDelta,
        logprobs: ChoiceLogprobs | None = None,
        reason: FinishReason | None = None,
    ) -> dict[str, Any]:
        choice = ChunkChoice(index=index, delta=delta, logprobs=logprobs, finish_reason=reason)
        return {**blank, "choices": [choice]}

    for index in range(choices):
        yield chunk(index, {"role": "assistant", "content": ""}) | ({} if index else verdict)
    async for event in events:
        if isinstance(event, Finished):
            if usage:
                yield {**blank, "usage": _usage(event)}
            continue
        if event.text or event.logprobs:
            logprobs = _logprobs(event.logprobs) if event.logprobs else None
            yield chunk(event.choice, {"content": event.text}, logprobs)
        if event.finish_reason:
            yield chunk(event.choice, {}, reason=event.finish_reason)


def _whole_choice(deltas: list[Delta], logprobs: bool) -> CompletionChoice:
    content = "".join(delta.text for delta in deltas)
    tokens = [token for delta in deltas for token in delta.logprobs]
    return {
        "index": deltas[-1].choice,
        "message": {"role": "assistant", "content": content, "refusal": None},
        "logprobs": _logprobs(tokens) if logprobs else None,
        "finish_reason": deltas[-1].finish_reason,
    }


def _logprobs(tokens: list[TokenLogprobs]) -> ChoiceLogprobs:
    content: list[TokenLogprob] = [
        {**_logprob(token.chosen), "top_logprobs": [_logprob(each) for each in token.alternatives]}
        for token in tokens
    ]
    return {"content": content, "refusal": None}


def _logprob(entry: Logprob) -> TopLogprob:
    token = entry.piece.decode(errors="replace")
    return {"token": token, "logprob": entry.logprob, "bytes": list(entry.piece)}


def _usage(finished: Finished) -> Usage:
    return {
        "prompt_tokens": finished.prompt_tokens,
        "completion_tokens": finished.completion_tokens,
        "total_tokens": finished.prompt_tokens + finished.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": finished.cached_tokens},
    }
