"""POST /v1/completions."""

import codecs
from collections import defaultdict
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.core.answers import Envelope, Timings
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.texts import MAX_CHARACTERS, Texts
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.event_stream import EventStream
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.openai.wire.chunks import chunks, whole_answer
from gateway.api.openai.wire.formats import ResponseFormat
from gateway.api.openai.wire.generation import Choices, GenerationBody, StreamOptions, TopLogprobs
from gateway.api.openai.wire.usage import Usage
from gateway.errors import invalid, unsupported
from gateway.neutral.events import Delta, FinishReason, Logprob
from gateway.neutral.requests import TextRequest
from gateway.storage.ids import new_id

MAX_ANSWERS = 256


class CompletionRequest(GenerationBody):
    OTHER_NAMES = GenerationBody.OTHER_NAMES | {
        "n_predict": "max_tokens",
        "max_completion_tokens": "max_tokens",
        "n_cmpl": "n",
    }
    UNSUPPORTED = GenerationBody.UNSUPPORTED | {"add_special_tokens": [True]}

    prompt: Texts
    suffix: str = Field("", max_length=MAX_CHARACTERS)
    response_format: ResponseFormat = ResponseFormat(type="text")
    n: Choices = 1
    best_of: int | None = None
    max_tokens: int = Field(16, ge=-1, lt=2**63, description="-1 sets no limit of its own.")
    echo: bool = False
    logprobs: TopLogprobs | None = None
    stream_options: StreamOptions = StreamOptions()

    def to_request(self, default_max_tokens: int | None) -> TextRequest:
        if self.best_of not in (None, 1, self.n):
            raise unsupported("best_of", "A value other than n")
        if len(self.prompt) * self.n > MAX_ANSWERS:
            raise invalid("prompt", f"The prompts times n are over the limit of {MAX_ANSWERS}")
        if self.suffix and self.echo:
            raise unsupported("echo", "Echoing a prompt that has a suffix")
        unset = "max_tokens" not in self.model_fields_set
        by_default = self.max_tokens == -1 or (unset and default_max_tokens)
        return TextRequest(
            id=new_id("cmpl-"),
            prompts=self.prompt,
            choices=self.n,
            max_tokens=default_max_tokens if by_default else self.max_tokens,
            suffix=self.suffix,
            answer_format=self.answer_format(self.response_format.to_format("response_format")),
            echo=self.echo,
            top_logprobs=self.logprobs,
            **self.generation_fields(),
        )


class TextLogprobs(TypedDict):
    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float | None] | None]
    text_offset: list[int]


class TextChoice(TypedDict):
    index: int
    text: str
    logprobs: TextLogprobs | None
    finish_reason: FinishReason | None


class TextCompletion(Envelope):
    object: Literal["text_completion"]
    choices: list[TextChoice]
    usage: Usage
    timings: Timings


class _Writer:
    """Writes one choice, whole or in pieces."""

    def __init__(self) -> None:
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, deltas: list[Delta], logprobs: bool) -> dict[str, Any]:
        listed = TextLogprobs(tokens=[], token_logprobs=[], top_logprobs=[], text_offset=[])
        for token in (token for delta in deltas for token in delta.logprobs):
            best = {_name(each): each.logprob for each in [*token.alternatives, token.chosen]}
            listed["tokens"].append(_name(token.chosen))
            listed["token_logprobs"].append(token.chosen.logprob)
            listed["top_logprobs"].append(None if token.chosen.logprob is None else best)
            listed["text_offset"].append(self._offset)
            self._offset += len(self._decoder.decode(token.chosen.piece))
        return {
            "index": deltas[-1].choice,
            "text": "".join(delta.text for delta in deltas),
            "logprobs": listed if logprobs else None,
            "finish_reason": deltas[-1].finish_reason,
        }


def _name(token: Logprob) -> str:
    """Return a token's text. Partial characters use OpenAI's spelling, so keys stay distinct."""
    try:
        return token.piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token.piece)


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/completions", response_model=TextCompletion)
    async def create_completion(body: CompletionRequest, http: Request) -> Response:
        entry = await pipeline.model_for(http, body.model, "completion")
        request, logprobs = body.to_request(entry.defaults.max_tokens), body.logprobs is not None
        options = body.options(messages="prompt")
        async with pipeline.generate(http, entry, request, options) as answer:
            if body.stream:
                writers: dict[int, _Writer] = defaultdict(_Writer)
                items = chunks(
                    answer,
                    kind="text_completion",
                    openings=[],
                    write=lambda delta: [writers[delta.choice].write([delta], logprobs)],
                    choices=len(request.prompts) * request.choices,
                    with_usage=body.stream_options.include_usage,
                )
                return EventStream(items, cleanup=answer.claims.pop_all())
            events = [event async for event in answer.events]
            whole = whole_answer(
                answer, "text_completion", events, lambda deltas: _Writer().write(deltas, logprobs)
            )
            return JsonResponse(whole)

    return router
