"""POST /v1/moderations and POST /predict."""

import secrets
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from gateway.api.core.answers import Answered
from gateway.api.core.bodies import RequestBody, WireModel, as_list
from gateway.api.core.moderation import ModerationResult, result
from gateway.api.core.pipeline import Pipeline
from gateway.api.core.provenance import Provenance
from gateway.api.core.transport.body import JsonRoute
from gateway.moderation.reading import MAX_TEXT_CHARACTERS, MAX_TEXTS
from gateway.moderation.verdicts import Verdict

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
    stages: list[list[str]]


class Moderations(Provenance):
    id: str
    model: str
    results: list[ModerationResult]


def routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    async def classify(body: RequestBody, texts: list[str], http: Request) -> Answered[Verdict]:
        entry = pipeline.config.classifier(body.model)
        return await pipeline.classify(http, entry, texts, body.options())

    @router.post("/predict")
    async def predict(body: PredictRequest, http: Request) -> Predictions:
        answer = await classify(body, body.texts, http)
        results = [
            Prediction(label="ad" if p >= 0.5 else "normal", probs=(p, 1 - p))
            for p in answer.result.scores
        ]
        return {"results": results, "stages": answer.result.scored.stages, **answer.origin}

    @router.post("/v1/moderations")
    async def create_moderation(body: ModerationRequest, http: Request) -> Moderations:
        answer = await classify(body, body.input, http)
        verdict = answer.result
        return {
            "id": f"modr-{secrets.token_hex(12)}",
            "model": verdict.policy.model,
            "results": [
                result(verdict, text, OPENAI_CATEGORIES) for text in range(len(body.input))
            ],
            **answer.origin,
        }

    return router
