"""GET /admin/reviews."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.core.paging import ListPage, Paging
from gateway.api.core.services import Services
from gateway.api.core.transport.json_response import JsonResponse

ReviewVerdict = Literal["blocked", "flagged", "borderline"]


class ReviewListing(Paging):
    order: Literal["asc", "desc"] = "desc"
    verdict: ReviewVerdict | None = None


class KeptText(TypedDict):
    id: str
    object: Literal["review"]
    created: int
    text: str
    truncated: bool
    verdict: ReviewVerdict
    score: float
    model: str
    stages: list[str]
    key: str | None
    user: str | None
    label: Literal["ad", "normal"] | None


def routes(services: Services) -> APIRouter:
    router = admin_router(services.keys)

    @router.get("/reviews", response_model=ListPage[KeptText])
    async def list_reviews(query: Annotated[ReviewListing, Query()]) -> JsonResponse:
        await services.review_queue.flush()
        return JsonResponse(query.page(await services.reviews.page(query.rows, query.verdict)))

    return router
