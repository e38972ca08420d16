"""GET /admin/answers, which finds the stored answers of every key."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.core.paging import ListPage, NewestFirst
from gateway.api.core.services import Services
from gateway.api.core.transport.json_response import JsonResponse


class AnswerListing(NewestFirst):
    key: str | None = Field(None, max_length=64, description="A name or a fingerprint.")
    user: str | None = Field(None, min_length=1, max_length=1024)


class StoredAnswer(TypedDict):
    id: str
    kind: Literal["completion", "response"]
    created: int
    model: str
    key: str | None
    user: str | None


def routes(services: Services) -> APIRouter:
    router, keys = admin_router(services.keys), services.keys

    @router.get("/answers", response_model=ListPage[StoredAnswer])
    async def list_answers(query: Annotated[AnswerListing, Query()]) -> JsonResponse:
        """The admin key can delete any of them, by its usual route under /v1."""
        key = None if query.key is None else keys.fingerprint(query.key)
        rows = await services.store.page(query.rows, key, query.user)
        for row in rows:
            row.update(
                created=int(row["created"]), key=keys.label(row["key"]), user=row["user"] or None
            )
        return JsonResponse(query.page(rows))

    return router
