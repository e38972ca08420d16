"""POST /v1/rerank, as Cohere, Jina, vLLM and llama-server have it."""

from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Request, Response
from pydantic import Field, PlainValidator, field_validator
from typing_extensions import TypedDict

from gateway.api.core.moderation import moderation_field
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.texts import MAX_CHARACTERS, MAX_TEXTS, check_size
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.openai.wire.retrieval import RetrievalAnswer, RetrievalBody, retrieval_answer
from gateway.neutral.events import Ranked
from gateway.neutral.requests import RerankRequest
from gateway.storage.ids import new_id

MAX_INSTRUCTION = 4096


class Document(TypedDict):
    text: str


def _text_of(value: Any) -> str:
    """Return a document's text. Refuse other fields, which Cohere and Jina would rank by too."""
    if isinstance(value, dict) and value.keys() == {"text"}:
        value = value["text"]
    if not isinstance(value, str):
        raise ValueError('Input should be a text, or an object with only a "text"')
    return value


DocumentText = Annotated[str, PlainValidator(_text_of, json_schema_input_type=str | Document)]


class RerankBody(RetrievalBody):
    UNSUPPORTED = RetrievalBody.UNSUPPORTED | {
        "rank_fields": [[], ["text"]],
        "max_chunks_per_doc": [1],
        "max_tokens_per_query": [0],
        "return_embeddings": [False],
        "raw_scores": [False],
        "use_activation": [True],
        "chat_template_kwargs": [{}],
    }
    OTHER_NAMES = RetrievalBody.OTHER_NAMES | {"top_k": "top_n", "instruct": "instruction"}

    query: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    documents: list[DocumentText] = Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)
    top_n: int = Field(0, ge=0, lt=2**31, description="0 is all.")
    return_documents: bool = False
    instruction: str | None = Field(None, max_length=MAX_INSTRUCTION)
    max_tokens_per_doc: int = Field(0, ge=0, lt=2**31, description="0 sets no limit.")

    @field_validator("documents")
    @classmethod
    def _check_size(cls, documents: list[str]) -> list[str]:
        check_size(documents)
        return documents


class Result(TypedDict):
    index: int
    relevance_score: float
    document: NotRequired[Document]


class Ranking(RetrievalAnswer):
    id: str
    results: list[Result]


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/v1/rerank", response_model=Ranking)
    @router.post("/v2/rerank", include_in_schema=False)  # Cohere's SDK
    @router.post("/rerank", include_in_schema=False)  # vLLM's and llama-server's clients
    @router.post("/v1/reranking", include_in_schema=False)
    async def rerank(body: RerankBody, http: Request) -> Response:
        entry = await pipeline.model_for(http, body.model, "rerank")
        request = RerankRequest(
            id=new_id("rerank-"),
            query=body.query,
            documents=body.documents,
            instruction=body.instruction,
            truncates=body.truncates(entry),
            max_input_tokens=body.max_input_tokens,
            max_document_tokens=body.max_tokens_per_doc or None,
        )
        answer = await pipeline.ask(http, entry, request, body.options(), Ranked)
        may_cut = request.truncates or bool(request.max_document_tokens)
        whole: Ranking = {
            "id": request.id,
            "results": _best_first(answer.result.scores, body),
            **retrieval_answer(entry, answer, may_cut=may_cut),
        }
        return JsonResponse({**whole, **moderation_field(answer.verdict)})

    return router


def _best_first(scores: list[float], body: RerankBody) -> list[Result]:
    order = sorted(range(len(scores)), key=lambda index: -scores[index])[: body.top_n or None]
    results: list[Result] = [{"index": index, "relevance_score": scores[index]} for index in order]
    if body.return_documents:
        for result in results:
            result["document"] = {"text": body.documents[result["index"]]}
    return results
