"""The routes under /admin/users: an end user's standing, and their erasure."""

import json
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from gateway.access.keys import Keys
from gateway.access.settings import Time, UserQuota
from gateway.api.admin.guard import admin_router
from gateway.api.core.paging import ListPage, NewestFirst
from gateway.api.core.services import Services
from gateway.api.core.transport.json_response import JsonResponse
from gateway.config.entry import Section
from gateway.errors import invalid, missing
from gateway.neutral.caller import end_user_id
from gateway.storage.people import EVERY_KEY, StandingRow
from gateway.storage.records import Document

UserId = Annotated[Annotated[str, Field(min_length=1)] | int, AfterValidator(end_user_id)]
UserFilter = Annotated[str, Field(max_length=1024), AfterValidator(end_user_id)]
StandingName = Literal["banned", "trusted", "normal"]


class Person(Section):
    user: UserId


class NewStanding(Person):
    standing: StandingName | None = None
    rate_limits: UserQuota | None = None
    key: str | None = Field(None, max_length=64, description="A name or a fingerprint.")
    until: Time | None = Field(None, description="When what this request sets ends.")

    def changes(self) -> dict[str, Any]:
        if self.until is not None and self.until <= time.time():
            raise invalid("until", "It is in the past. It should be a time, and not a duration")
        changes: dict[str, Any] = {}
        if self.standing:
            changes |= {"standing": self.standing, "until": self.until}
        if "rate_limits" in self.model_fields_set:
            quota = self.rate_limits and self.rate_limits.model_dump_json(exclude_unset=True)
            changes |= {"rate_limits": quota, "rate_limits_until": self.until}
        if not changes:
            raise missing("standing")
        return changes


class StandingListing(NewestFirst):
    user: UserFilter | None = None


class UserStanding(TypedDict):
    id: str
    object: Literal["user"]
    user: str | None
    """Null once they have been erased."""
    key: str | None
    standing: StandingName
    until: float | None
    rate_limits: dict[str, int | None] | None
    rate_limits_until: float | None


class Erased(TypedDict):
    answers: int
    reviews: int
    labels: int
    usage: int
    """The rows of the history that have lost their name."""


def routes(services: Services) -> APIRouter:
    router, keys, standings = admin_router(services.keys), services.keys, services.standings

    @router.post("/users", response_model=UserStanding)
    async def set_standing(body: NewStanding) -> JsonResponse:
        """It changes only what it names, under one key or under every key."""
        await keys.reload()
        key = EVERY_KEY if body.key is None else keys.fingerprint(body.key)
        row = await standings.store.set_standing(str(body.user), key, body.changes())
        await standings.reload()
        return JsonResponse(_document(row, keys))

    @router.get("/users", response_model=ListPage[UserStanding])
    async def list_standings(query: Annotated[StandingListing, Query()]) -> JsonResponse:
        """The users who are banned or trusted, or have a quota of their own."""
        rows = await standings.store.page(query.rows, query.user)
        return JsonResponse(query.page([_document(row, keys) for row in rows]))

    @router.post("/users/erase", response_model=Erased)
    async def erase_user(body: Person) -> JsonResponse:
        """All of that person's text, under every key. Their standing and today's quota stay."""
        return JsonResponse(await services.erase_user(str(body.user)))

    return router


def _document(row: StandingRow, keys: Keys) -> Document:
    now = time.time()
    has_standing = row.until is None or row.until > now
    has_quota = row.rate_limits and (row.rate_limits_until is None or row.rate_limits_until > now)
    return {
        "id": row.id,
        "object": "user",
        "user": row.user,
        "key": None if row.key == EVERY_KEY else keys.label(row.key),
        "standing": row.standing if has_standing else "normal",
        "until": row.until if has_standing else None,
        "rate_limits": json.loads(row.rate_limits) if has_quota else None,
        "rate_limits_until": row.rate_limits_until if has_quota else None,
    }
