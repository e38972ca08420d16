"""GET /admin/usage and GET /admin/traffic."""

import csv
import io
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from gateway.access.keys import Keys
from gateway.api.admin.guard import admin_router
from gateway.api.admin.users import UserFilter
from gateway.api.core.services import Services
from gateway.api.core.traffic import INTERVAL_SECONDS, INTERVALS, Interval, Percentiles
from gateway.api.core.transport.json_response import JsonResponse
from gateway.config.settings import RateLimits
from gateway.errors import GatewayError
from gateway.moderation.dataset import as_plain_cell
from gateway.neutral.caller import Caller
from gateway.storage.records import Document
from gateway.storage.usage import COUNTS, KEPT_DAYS, UsageFilter

FIRST_DAY = date(1970, 1, 1)


class UsageQuery(BaseModel):
    day: date | None = Field(None, ge=FIRST_DAY, description="In UTC. The default is today.")
    days: int = Field(
        1, ge=1, le=KEPT_DAYS, description="So many days, of which `day` is the last."
    )
    key: str | None = Field(None, max_length=64, description="A name or a fingerprint.")
    user: UserFilter | None = None
    model: str | None = Field(None, max_length=256)
    order_by: Literal["tokens", "requests", "flagged", "refused"] = "tokens"
    limit: int = Field(100, ge=1, le=10_000, description="Of users. The CSV has every row.")
    format: Literal["json", "csv"] = "json"


class Counts(TypedDict):
    requests: int
    tokens: int
    flagged: int
    refused: int


class DayUsage(Counts):
    day: str


class ModelUsage(Counts):
    model: str | None


class KeyUsage(Counts):
    key: str | None
    tokens_per_day: int | None
    """The quota that holds now, be it the server's, the key's or the user's own."""


class UserUsage(KeyUsage):
    user: str | None
    user_fingerprint: str


class UnnamedKey(TypedDict):
    key: str | None
    remedy: str


class Usage(TypedDict):
    day: str
    rate_limits: RateLimits
    days: list[DayUsage]
    models: list[ModelUsage]
    keys: list[KeyUsage]
    users: list[UserUsage]
    has_more: bool
    unnamed_keys: list[UnnamedKey]
    """Those whose chats have named no end user since this server started."""


class RecentTraffic(Percentiles):
    interval_seconds: int
    max_intervals: int
    intervals: list[Interval]


def routes(services: Services) -> APIRouter:
    router = admin_router(services.keys)

    @router.get("/usage", response_model=Usage)
    async def usage(query: Annotated[UsageQuery, Query()]) -> Response:
        """The counts of each day, model and key, and of the heaviest users."""
        keys, store = services.keys, services.history.store
        day = query.day or datetime.now(UTC).date()
        end = (day - FIRST_DAY).days + 1
        key = None if query.key is None else keys.fingerprint(query.key)
        wanted = UsageFilter(range(end - query.days, end), key, query.user, query.model)
        with suppress(GatewayError):  # a full disk can still be read
            await services.history.flush()
        if query.format == "csv":
            batches = store.export(wanted)
            first: list[Document] = await anext(
                batches, []
            )  # so that a failure is still an HTTP error
            headers = {"content-disposition": f'attachment; filename="usage-{day}.csv"'}
            return StreamingResponse(_csv(first, batches, keys), 200, headers, "text/csv")
        users = await store.heaviest_users(wanted, query.order_by, query.limit + 1)
        return JsonResponse(
            {
                "day": day.isoformat(),
                "rate_limits": services.config.rate_limits.model_dump(),
                "days": _named(await store.totals(wanted, "day"), keys),
                "models": _named(await store.totals(wanted, "model"), keys),
                "keys": _named(_with_quotas(await store.totals(wanted, "key"), services), keys),
                "users": _named(_with_quotas(users[: query.limit], services), keys),
                "has_more": len(users) > query.limit,
                "unnamed_keys": [
                    {"key": label or None, "remedy": remedy}
                    for label, remedy in services.unnamed.remedies.items()
                ],
            }
        )

    @router.get("/traffic")
    async def traffic() -> RecentTraffic:
        """The last ten minutes, oldest first. The last interval is still under way."""
        return {
            **services.traffic.percentiles(),
            "interval_seconds": INTERVAL_SECONDS,
            "max_intervals": INTERVALS,
            "intervals": services.traffic.intervals(),
        }

    return router


def _with_quotas(rows: list[Document], services: Services) -> list[Document]:
    of_key = {key: services.keys.settings_of(key).rate_limits for key in {r["key"] for r in rows}}
    for row in rows:
        standing = services.standings.of(Caller(row["key"], row.get("user") or ""))
        limits = standing.limits(services.config.rate_limits, of_key[row["key"]])
        row["tokens_per_day"] = (limits.user if "user" in row else limits.key).tokens_per_day
    return rows


def _named(rows: list[Document], keys: Keys) -> list[Document]:
    """Give days as dates, and keys by their names."""
    for row in rows:
        if "day" in row:
            row["day"] = (FIRST_DAY + timedelta(row["day"])).isoformat()
        if "key" in row:
            row["key"] = keys.label(row["key"])
        if "model" in row:
            row["model"] = row["model"] or None  # earlier releases did not note it
    return rows


async def _csv(
    rows: list[Document], more: AsyncIterator[list[Document]], keys: Keys
) -> AsyncIterator[str]:
    columns = ["day", "key", "user", "user_fingerprint", "model", *COUNTS]
    yield f"\ufeff{','.join(columns)}\r\n"  # without the mark, Excel garbles Chinese
    while rows:
        text = io.StringIO()
        # Every text is quoted, so that no spreadsheet splits an id at a semicolon or a tab.
        writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(
            row | {"user": as_plain_cell(row["user"] or "")} for row in _named(rows, keys)
        )
        yield text.getvalue()
        rows = await anext(more, [])
