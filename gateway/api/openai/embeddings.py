"""POST /v1/embeddings."""

import base64
import struct
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.core.generation import ModeratedBody
from gateway.api.core.moderation import moderation_field
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.timings import Timings
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.openai.wire.texts import Texts
from gateway.neutral.events import Embedded
from gateway.neutral.requests import EmbedRequest
from gateway.storage.ids import new_id


class EmbeddingRequest(ModeratedBody):
    input: Texts
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=1, lt=2**31)


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class Embeddings(Provenance):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: EmbeddingUsage
    timings: Timings


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/embeddings", response_model=Embeddings)
    async def create_embeddings(body: EmbeddingRequest, http: Request) -> Response:
        entry = await pipeline.model_for(body.model, "embedding")
        request = EmbedRequest(id=new_id(""), inputs=body.input, dimensions=body.dimensions)
        answer = await pipeline.ask(http, entry, request, body.options(), Embedded)
        tokens = answer.result.prompt_tokens
        write = _as_base64 if body.encoding_format == "base64" else _as_floats
        whole: Embeddings = {
            "object": "list",
            "model": entry.id,
            "data": [
                {"object": "embedding", "index": index, "embedding": write(vector)}
                for index, vector in enumerate(answer.result.vectors)
            ],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
            "timings": answer.stopwatch.timings(),
            **answer.origin,
        }
        return JsonResponse({**whole, **moderation_field(answer.verdict)})

    return router


def _as_base64(vector: bytes) -> list[float] | str:
    return base64.b64encode(vector).decode()


def _as_floats(vector: bytes) -> list[float] | str:
    return list(struct.unpack(f"<{len(vector) // 4}f", vector))
