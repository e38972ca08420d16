"""POST /v1/embeddings."""

import base64
import struct
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.core.moderation import moderation_field
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.texts import Texts
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.openai.wire.retrieval import RetrievalAnswer, RetrievalBody, retrieval_answer
from gateway.errors import invalid
from gateway.neutral.events import Embedded
from gateway.neutral.requests import EmbedRequest
from gateway.storage.ids import new_id

FOREIGN_TOKENS = (
    "Send texts. These token ids may be another tokenizer's: LangChain sends OpenAI's unless you "
    "set check_embedding_ctx_length=False. For the model's own ids, set token_ids in its entry"
)


class EmbeddingRequest(RetrievalBody):
    UNSUPPORTED = RetrievalBody.UNSUPPORTED | {"embd_normalize": [2], "add_special_tokens": [True]}

    input: Texts
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=1, lt=2**31)
    normalize: bool = Field(True, description="Whether each vector is scaled to length 1.")

    def encode(self, vector: bytes) -> list[float] | str:
        if self.encoding_format == "base64":
            return base64.b64encode(vector).decode()
        return list(struct.unpack(f"<{len(vector) // 4}f", vector))


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Embeddings(RetrievalAnswer):
    object: Literal["list"]
    data: list[Embedding]


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/embeddings", response_model=Embeddings)
    async def create_embeddings(body: EmbeddingRequest, http: Request) -> Response:
        entry = await pipeline.model_for(http, body.model, "embedding")
        if not (entry.token_ids or isinstance(body.input[0], str)):
            raise invalid("input", FOREIGN_TOKENS)
        request = EmbedRequest(
            id=new_id(""),
            inputs=body.input,
            dimensions=body.dimensions,
            normalize=body.normalize,
            truncates=body.truncates(entry),
            max_input_tokens=body.max_input_tokens,
        )
        answer = await pipeline.ask(http, entry, request, body.options(), Embedded)
        whole: Embeddings = {
            "object": "list",
            "data": [
                {"object": "embedding", "index": index, "embedding": body.encode(vector)}
                for index, vector in enumerate(answer.result.vectors)
            ],
            **retrieval_answer(entry, answer, may_cut=request.truncates),
        }
        return JsonResponse({**whole, **moderation_field(answer.verdict)})

    return router
