"""The end users whom the operator has banned, trusted or given another quota."""

import asyncio
import time
from dataclasses import dataclass

from gateway.access.settings import iso_time, overridden
from gateway.config.settings import Quota, RateLimits
from gateway.errors import GatewayError
from gateway.neutral.caller import Caller
from gateway.storage.people import EVERY_KEY, PeopleStore, StandingRow
from gateway.storage.schema import digest


@dataclass(frozen=True)
class Standing:
    ban: GatewayError | None = None
    is_trusted: bool = False
    quota: Quota | None = None

    def limits(self, server: RateLimits, of_key: RateLimits | None) -> RateLimits:
        """A user's own limits come before their key's, and a key's before the server's."""
        if not (of_key or self.quota):
            return server
        of_key = of_key or RateLimits()
        user = overridden(overridden(server.user, of_key.user), self.quota)
        return RateLimits(key=overridden(server.key, of_key.key), user=user)


class Standings:
    def __init__(self, store: PeopleStore) -> None:
        self.store = store
        self._rows: dict[tuple[bytes, str], StandingRow] = {}
        self._loading = asyncio.Lock()

    async def reload(self) -> None:
        async with self._loading:
            self._rows = await self.store.standings()

    def of(self, caller: Caller) -> Standing:
        """A ban for this key or for every key counts. A quota for this key comes first."""
        if not (caller.user and self._rows):
            return Standing()
        user, now = digest(caller.user), time.time()
        found = (self._rows.get((user, key)) for key in (caller.key_fingerprint, EVERY_KEY))
        rows = [row for row in found if row]
        current = {row.standing: row.until for row in rows if _lasts(row.until, now)}
        quotas = [r.rate_limits for r in rows if r.rate_limits and _lasts(r.rate_limits_until, now)]
        return Standing(
            ban=_banned(current["banned"]) if "banned" in current else None,
            is_trusted="trusted" in current,
            quota=Quota.model_validate_json(quotas[0]) if quotas else None,
        )


def _lasts(until: float | None, now: float) -> bool:
    return until is None or until > now


def _banned(until: float | None) -> GatewayError:
    term = "" if until is None else f" until {iso_time(until)}"
    return GatewayError(f"This user is banned{term}.", 403, code="user_banned")
