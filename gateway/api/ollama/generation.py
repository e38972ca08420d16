"""POST /api/chat, /api/generate, /api/embed and /api/embeddings."""

import struct
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BeforeValidator, Field

from gateway.api.core.answers import Answered
from gateway.api.core.bodies import as_list
from gateway.api.core.moderation import moderation_field
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.texts import MAX_CHARACTERS, MAX_TEXTS, check_size
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.event_stream import JsonLines
from gateway.api.core.transport.intake import off_loop
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.ollama.answer import (
    Shape,
    as_message,
    as_response,
    heading,
    streamed,
    whole_answer,
)
from gateway.api.ollama.errors import PATH
from gateway.api.ollama.fields import OllamaBody, listed_name
from gateway.api.ollama.request import ChatBody, GenerateBody
from gateway.config.entry import ModelEntry
from gateway.neutral.events import Embedded
from gateway.neutral.requests import EmbedRequest
from gateway.storage.ids import new_id


def _within_size(texts: list[str]) -> list[str]:
    check_size(texts)
    return texts


Inputs = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    Field(max_length=MAX_TEXTS, fail_fast=True),
    BeforeValidator(lambda v: as_list(v or []), json_schema_input_type=str | list[str]),
    AfterValidator(_within_size),
]


class EmbedBody(OllamaBody):
    input: Inputs = []
    dimensions: int = Field(0, ge=0, lt=2**31)


class EmbeddingsBody(OllamaBody):
    prompt: str = Field("", max_length=MAX_CHARACTERS)


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(prefix=PATH, route_class=JsonRoute, responses={"default": {"model": dict}})

    def entry_for(body: OllamaBody) -> ModelEntry:
        return pipeline.config.language_model(listed_name(pipeline.config, body.model))

    async def generate(body: ChatBody | GenerateBody, http: Request, shape: Shape) -> Response:
        entry = entry_for(body)
        options = body.pipeline_options(pipeline.context_of(entry) or entry.context)
        if not (request := await off_loop(http, lambda: body.to_request(new_id("")))):
            done = {"model": body.model, **shape("", {}), "done": True}
            if body.keep_alive == 0:
                await pipeline.unload(http, entry)
                return JsonResponse(done | {"done_reason": "unload"})
            origin = await pipeline.load(http, entry, options)
            return JsonResponse(heading(body.model, origin) | done | {"done_reason": "load"})
        async with pipeline.generate(http, entry, request, options) as answer:
            if body.stream:
                return JsonLines(streamed(answer, body.model, shape), answer.claims.pop_all())
            return JsonResponse(await whole_answer(answer, body.model, shape))

    async def embed(body: OllamaBody, http: Request, request: EmbedRequest) -> Answered[Embedded]:
        entry = entry_for(body)
        options = body.pipeline_options(pipeline.context_of(entry) or entry.context)
        answer = await pipeline.ask(http, entry, request, options, Embedded)
        if request.truncates:
            answer.origin["meta"]["truncated_inputs"] = answer.result.truncated_inputs
        return answer

    @router.post("/chat")
    async def ollama_chat(body: ChatBody, http: Request) -> Response:
        return await generate(body, http, as_message)

    @router.post("/generate")
    async def ollama_generate(body: GenerateBody, http: Request) -> Response:
        return await generate(body, http, as_response)

    @router.post("/embed")
    async def ollama_embed(body: EmbedBody, http: Request) -> Response:
        if not body.input:
            origin = await pipeline.load(http, entry_for(body), body.pipeline_options(None))
            return JsonResponse({"model": body.model, "embeddings": [], **origin})
        request = EmbedRequest(
            id=new_id(""),
            inputs=list(body.input),
            dimensions=body.dimensions or None,
            truncates=body.truncate is not False,
        )
        answer = await embed(body, http, request)
        whole = {
            "model": body.model,
            "embeddings": list(map(_floats, answer.result.vectors)),
            "total_duration": round(1e6 * answer.stopwatch.timings()["total_ms"]),
            "prompt_eval_count": answer.result.prompt_tokens,
        }
        return JsonResponse({**whole, **answer.origin, **moderation_field(answer.verdict)})

    @router.post("/embeddings")
    async def ollama_embeddings(body: EmbeddingsBody, http: Request) -> Response:
        """The older route: one text, and a vector that is not normalised."""
        if not body.prompt:
            origin = await pipeline.load(http, entry_for(body), body.pipeline_options(None))
            return JsonResponse({"embedding": [], **origin})
        request = EmbedRequest(id=new_id(""), inputs=[body.prompt], normalize=False)
        answer = await embed(body, http, request)
        return JsonResponse({"embedding": _floats(answer.result.vectors[0]), **answer.origin})

    return router


def _floats(vector: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)
