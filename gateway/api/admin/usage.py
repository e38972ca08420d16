"""GET /admin/usage and GET /admin/traffic."""

import heapq
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.core.services import Services
from gateway.api.core.traffic import INTERVAL_SECONDS, INTERVALS, Interval
from gateway.config.settings import RateLimits
from gateway.quotas.ledger import Account


class KeyUsage(TypedDict):
    key: str | None
    requests: int
    tokens: int
    flagged: int


class UserUsage(KeyUsage):
    user: str | None
    user_fingerprint: str


class DailyUsage(TypedDict):
    day: str
    rate_limits: RateLimits
    keys: list[KeyUsage]
    users: list[UserUsage]
    has_more: bool


class RecentTraffic(TypedDict):
    interval_seconds: int
    max_intervals: int
    intervals: list[Interval]


def routes(services: Services) -> APIRouter:
    router = admin_router(services.keys)

    @router.get("/usage")
    async def usage(
        order_by: Literal["tokens", "requests", "flagged"] = "tokens",
        limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    ) -> DailyUsage:
        """Today's counts: every key, and the heaviest users."""
        now = time.time()
        services.ledger.turn_day(now)
        active = [each for each in services.ledger if each.counts.requests or each.counts.tokens]
        users = [account for account in active if account.id[1]]
        heaviest = heapq.nlargest(limit, users, key=lambda each: getattr(each.counts, order_by))
        return {
            "day": datetime.fromtimestamp(now, UTC).date().isoformat(),
            "rate_limits": services.config.rate_limits,
            "keys": [_counts(account) for account in active if not account.id[1]],
            "users": [
                {**_counts(each), "user": each.name, "user_fingerprint": each.id[1]}
                for each in heaviest
            ],
            "has_more": len(users) > limit,
        }

    @router.get("/traffic")
    async def traffic() -> RecentTraffic:
        """The last ten minutes, oldest first. The last interval is still under way."""
        return {
            "interval_seconds": INTERVAL_SECONDS,
            "max_intervals": INTERVALS,
            "intervals": services.traffic.intervals(),
        }

    return router


def _counts(account: Account) -> KeyUsage:
    counts = account.counts
    return {
        "key": account.id[0] or None,
        "requests": counts.requests,
        "tokens": counts.tokens,
        "flagged": counts.flagged,
    }
