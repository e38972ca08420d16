"""The routes under /admin/reviews, and the pre-filter's scores at /admin/scores."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.admin.users import UserFilter
from gateway.api.core.bodies import WireModel
from gateway.api.core.paging import Deleted, ListPage, NewestFirst, Paging
from gateway.api.core.services import Services
from gateway.api.core.transport.json_response import JsonResponse
from gateway.errors import GatewayError
from gateway.moderation.denial import with_denials
from gateway.moderation.reading import MAX_TEXT_CHARACTERS
from gateway.moderation.review import kept_from
from gateway.moderation.teaching import OPERATOR
from gateway.neutral.caller import Caller
from gateway.storage.reviews import ReviewFilter

ReviewVerdict = Literal["blocked", "flagged", "borderline", "passed"]


class ReviewListing(NewestFirst):
    verdict: ReviewVerdict | None = None
    label: Literal["ad", "normal", "none"] | None = None
    user: UserFilter | None = None
    search: str | None = Field(
        None, max_length=256, description="Words of the text or its user's id, in any case."
    )
    score_from: float | None = Field(None, ge=0, le=1)
    score_below: float | None = Field(None, ge=0, le=1)

    @property
    def wanted(self) -> ReviewFilter:
        return ReviewFilter(**self.model_dump(exclude=set(Paging.model_fields)))


class KeptText(TypedDict):
    id: str
    object: Literal["review"]
    created: int
    last_seen: int
    count: int
    text: str
    truncated: bool
    verdict: ReviewVerdict
    score: float
    model: str
    stages: list[str]
    key: str | None
    user: str | None
    label: Literal["ad", "normal"] | None
    label_id: str | None
    denied_by: str | None
    """What the `deny` list matches in the text. It overrules a label."""


class PrefilterScores(TypedDict):
    model: str
    mode: Literal["score", "block"]
    threshold: float
    review_days: float | None
    review_sample: float
    kept_from: float
    since: int | None
    requests: list[int]
    """Item n counts the scores from n/100 up to the next hundredth."""
    labelled: dict[str, list[int]]


class Scores(TypedDict):
    prefilter: PrefilterScores | None


class Trial(WireModel):
    text: str = Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)


class TrialScore(TypedDict):
    model: str
    score: float
    flagged: bool
    stages: list[str]


def routes(services: Services) -> APIRouter:
    router, log = admin_router(services.keys), services.moderator.log

    @router.get("/reviews", response_model=ListPage[KeptText])
    async def list_reviews(query: Annotated[ReviewListing, Query()]) -> JsonResponse:
        with suppress(GatewayError):  # a full disk can still be read
            await log.flush()
        rows = await log.reviews.page(query.rows, query.wanted)
        named = [row | {"key": services.keys.label(row["key"])} for row in rows]
        return JsonResponse(query.page(await with_denials(named, services.config.moderation)))

    @router.delete("/reviews/{review_id}")
    async def delete_review(review_id: str) -> Deleted:
        """A label that was made from it stays."""
        await log.reviews.delete(review_id)
        return {"object": "review.deleted", "id": review_id, "deleted": True}

    @router.get("/scores")
    async def count_scores() -> Scores:
        """Histograms of the requests that the pre-filter screened, and of labelled reviews."""
        if not (policy := services.config.moderation):
            return {"prefilter": None}
        with suppress(GatewayError):  # a full disk can still be read
            await log.flush()
        screened = await log.scores.histogram(policy.model)
        return {
            "prefilter": {
                "model": policy.model,
                "mode": policy.mode,
                "threshold": policy.threshold,
                "review_days": policy.review_days,
                "review_sample": policy.review_sample,
                "kept_from": kept_from(policy.threshold),
                "since": screened.since,
                "requests": screened.counts,
                "labelled": await log.reviews.labelled(policy.model),
            }
        }

    @router.post("/scores")
    async def try_text(body: Trial) -> TrialScore:
        """The text is neither kept nor counted."""
        entry = services.config.classifier(None)
        scored = await services.moderator.score(entry.id, [body.text], Caller(OPERATOR))
        return {
            "model": entry.id,
            "score": scored.scores[0],
            "flagged": scored.scores[0] >= services.config.threshold,
            "stages": scored.stages[0] if scored.stages else [],
        }

    return router
