"""Whether a request is within its quotas, and OpenAI's headers that say so. Pure."""

import math
from dataclasses import dataclass
from typing import Literal

from gateway.access.ledger import DAY_SECONDS, Account
from gateway.config.settings import Quota, RateLimits
from gateway.errors import GatewayError

MINUTE_SECONDS = 60
# Each replica may take a minute's requests before it learns that it must give them back. More rest
# than this means that the clock was set back.
MOST_REST_SECONDS = 10 * MINUTE_SECONDS
CLOCK_ROUNDING = 0.001  # sums of timestamps are not exact


@dataclass(frozen=True)
class Allowance:
    holder: str
    unit: Literal["requests", "tokens"]
    limit: int
    remaining: int
    reset_seconds: float
    """Until it is whole again."""
    wait_seconds: float
    """Until there is some, if none remains."""


def refusal(accounts: list[Account], limits: RateLimits, now: float) -> GatewayError | None:
    if spent := [each for each in allowances(accounts, limits, now) if not each.remaining]:
        worst = max(spent, key=lambda each: each.wait_seconds)
        period = "minute" if worst.unit == "requests" else "day"
        seconds = max(1, math.ceil(worst.wait_seconds))
        message = (
            f"This {worst.holder} is at the limit of {worst.limit:,} {worst.unit} a {period}. "
            f"Try again in {_duration(seconds)}."
        )
        return GatewayError(message, 429, code="rate_limit_exceeded", retry_after=seconds)
    return None


def tokens_left(accounts: list[Account], limits: RateLimits, *, reserved: bool) -> float:
    """Of today's, for whichever account has fewer. With `reserved`, those count as spent."""
    left = [
        quota.tokens_per_day - account.tokens - (account.reserved if reserved else 0)
        for account, _, quota in quotas_of(accounts, limits)
        if quota.tokens_per_day
    ]
    return min(left, default=math.inf)


def allowances(accounts: list[Account], limits: RateLimits, now: float) -> list[Allowance]:
    """A minute's requests may come at once, and are earned back evenly (the GCRA algorithm)."""
    found = []
    for account, holder, quota in quotas_of(accounts, limits):
        if limit := quota.requests_per_minute:
            interval, rest = MINUTE_SECONDS / limit, _rest_needed(account, now)
            remaining = int((MINUTE_SECONDS - rest + CLOCK_ROUNDING) / interval)
            wait = rest + interval - MINUTE_SECONDS
            found.append(Allowance(holder, "requests", limit, min(remaining, limit), rest, wait))
        if limit := quota.tokens_per_day:
            remaining, midnight = (
                max(limit - account.tokens, 0),
                DAY_SECONDS - now % DAY_SECONDS,
            )
            found.append(Allowance(holder, "tokens", limit, remaining, midnight, midnight))
    return found


def headers(found: list[Allowance]) -> dict[str, str]:
    """Of the key's and the user's, whichever has less left."""
    result = {}
    for each in sorted(found, key=lambda each: -each.remaining):
        result[f"x-ratelimit-limit-{each.unit}"] = str(each.limit)
        result[f"x-ratelimit-remaining-{each.unit}"] = str(each.remaining)
        result[f"x-ratelimit-reset-{each.unit}"] = _duration(math.ceil(each.reset_seconds))
    return result


def quotas_of(accounts: list[Account], limits: RateLimits) -> list[tuple[Account, str, Quota]]:
    return list(zip(accounts, ["key", "user"], [limits.key, limits.user], strict=False))


def _rest_needed(account: Account, now: float) -> float:
    account.rested_at = min(account.rested_at, now + MOST_REST_SECONDS)
    return min(max(account.rested_at - now, 0), MINUTE_SECONDS)


def _duration(seconds: int) -> str:
    """As OpenAI writes one: 1h2m3s."""
    hours, minutes = seconds // 3600, seconds // 60 % 60
    return (
        (f"{hours}h" if hours else "")
        + (f"{minutes}m" if seconds >= 60 else "")
        + f"{seconds % 60}s"
    )
