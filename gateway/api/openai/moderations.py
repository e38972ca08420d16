"""POST /v1/moderations and POST /predict."""

import secrets
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from gateway.api.core.bodies import RequestBody, WireModel, as_list
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.transport.body import JsonRoute
from gateway.api.openai.wire.moderation import ModerationResult, result
from gateway.moderation.limits import MAX_TEXT_CHARACTERS, MAX_TEXTS

# OpenAI's SDKs require these. None of them is evaluated.
OPENAI_CATEGORIES = [
    *("harassment", "harassment/threatening", "hate", "hate/threatening"),
    *("illicit", "illicit/violent", "self-harm", "self-harm/intent", "self-harm/instructions"),
    *("sexual", "sexual/minors", "violence", "violence/graphic"),
]

Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
SOME = Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)


class TextPart(WireModel):
    type: Literal["text"]
    text: Text


def _unwrapped(item: Any) -> Any:
    return TextPart.model_validate(item).text if isinstance(item, dict) else item


class PredictRequest(RequestBody):
    texts: Annotated[list[Text], SOME]


class ModerationRequest(RequestBody):
    input: Annotated[
        list[Annotated[Text, BeforeValidator(_unwrapped)]],
        SOME,
        BeforeValidator(as_list, json_schema_input_type=str | list[str] | list[TextPart]),
    ]


class Prediction(TypedDict):
    label: Literal["ad", "normal"]
    probs: tuple[float, float]


class Predictions(Provenance):
    results: list[Prediction]


class Moderations(Provenance):
    id: str
    model: str
    results: list[ModerationResult]


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    async def score(
        body: RequestBody, texts: list[str], http: Request
    ) -> tuple[str, list[float], Provenance]:
        entry = pipeline.config.classifier(body.model)
        answer = await pipeline.classify(http, entry, texts, body.options())
        return entry.id, answer.result, answer.origin

    @router.post("/predict")
    async def predict(body: PredictRequest, http: Request) -> Predictions:
        _, scores, origin = await score(body, body.texts, http)
        results = [
            Prediction(label="ad" if p >= 0.5 else "normal", probs=(p, 1 - p)) for p in scores
        ]
        return {"results": results, **origin}

    @router.post("/v1/moderations")
    async def create_moderation(body: ModerationRequest, http: Request) -> Moderations:
        model, scores, origin = await score(body, body.input, http)
        results = [result(each, pipeline.config.threshold, OPENAI_CATEGORIES) for each in scores]
        return {"id": f"modr-{secrets.token_hex(12)}", "model": model, "results": results, **origin}

    return router
