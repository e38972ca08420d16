"""GET /admin/usage."""

import heapq
import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.core.services import Services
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

    return router


def _counts(account: Account) -> KeyUsage:
    counts = account.counts
    return {
        "key": account.id[0] or None,
        "requests": counts.requests,
        "tokens": counts.tokens,
        "flagged": counts.flagged,
    }
