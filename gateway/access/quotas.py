"""Holds requests to their quotas, across all servers that share the database.

A request under a quota first adds itself to the shared accounts, and is judged by the totals that
come back. It also reserves tokens, so that a quota is passed by one answer at most.
"""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from weakref import WeakSet

from gateway.access.demand import Demand
from gateway.access.ledger import DAY_SECONDS, Account, Ledger
from gateway.access.limits import MINUTE_SECONDS, MOST_REST_SECONDS, quotas_of, refusal, tokens_left
from gateway.config.settings import Config, RateLimits
from gateway.errors import GatewayError, queue_timeout
from gateway.neutral.caller import Caller
from gateway.storage.accounts import AccountStore

PATIENCE_SECONDS = 0.5  # after that, a request is judged by what this server knows
POLL_SECONDS = 0.25  # while it waits for other servers' reservations
RETRY_SECONDS = 0.05
BATCH_ACCOUNTS = 50
MAX_UNSENT = 200_000


class Claim:
    """One request's hold on the accounts of its key and its end user."""

    def __init__(
        self,
        accounts: list[Account],
        limits: RateLimits,
        on_change: Callable[[list[Account]], None],
    ) -> None:
        self.accounts, self.limits, self._on_change = accounts, limits, on_change
        self._quotas = [(account, quota) for account, _, quota in quotas_of(accounts, limits)]
        self.limited = [a for a, q in self._quotas if q.requests_per_minute or q.tokens_per_day]
        self.reserved = 0

    def take(self, demand: Demand) -> None:
        self._count_requests(1)
        self.reserve(demand.tokens)

    def give_back(self) -> None:
        self._count_requests(-1)
        self.reserve(0)

    def reserve(self, tokens: int) -> None:
        for account, quota in self._quotas:
            if quota.tokens_per_day:
                account.add(reserved=tokens - self.reserved)
        self.reserved = tokens
        self._on_change(self.limited)

    def charge(self, tokens: int) -> None:
        for account in self.accounts:
            account.add(tokens=tokens)
        self.reserve(max(self.reserved - max(tokens, 0), 0))
        self._on_change(self.accounts)

    def has_room(self, demand: Demand) -> bool:
        """Whether it may start now. It raises if waiting for other answers to end cannot help."""
        if error := refusal(self.accounts, self.limits, time.time()):
            raise error
        left = tokens_left(self.accounts, self.limits, reserved=False)
        if demand.before_last_answer >= left:
            message = (
                f"Only {left:,} of today's tokens are left, and these {demand.answers} answers may "
                f"take {demand.each_answer:,} each. Lower n or max_tokens."
            )
            raise GatewayError(message, 429, "n", "rate_limit_exceeded")
        free = tokens_left(self.accounts, self.limits, reserved=True)
        return not demand.tokens or demand.before_last_answer < free

    def _count_requests(self, count: int) -> None:
        for account, quota in self._quotas:
            if quota.requests_per_minute:
                rest = count * MINUTE_SECONDS / quota.requests_per_minute
                account.add(rest=rest, now=time.time())


class Quotas:
    def __init__(self, store: AccountStore, config: Callable[[], Config]) -> None:
        self._store, self._config = store, config
        self._ledger = Ledger()
        self._unsent: set[Account] = set()
        self._stale: WeakSet[Account] = WeakSet()
        self._urgent: set[Account] = set()
        self._next_exchange: asyncio.Task[None] | None = None
        self._exchanging = asyncio.Lock()
        self._trusted_until = math.inf
        """When requests stop waiting for the database, if the exchange under way has not ended."""
        self._released = asyncio.Event()
        self._waiting: Counter[Account] = Counter()

    def claim(self, caller: Caller, limits: RateLimits) -> Claim:
        return Claim(self._ledger.accounts(caller, time.time()), limits, self._note_change)

    async def admit(self, claim: Claim, demand: Demand) -> None:
        """Count the request and reserve its tokens, or refuse it.

        Answers seldom use all that they reserve, so it waits for others while all is reserved.
        """
        if not claim.limited or await self._try_to_admit(claim, demand):
            return
        config, waiter = self._config(), claim.accounts[-1]
        if self._waiting[waiter] >= config.max_queue:
            message = "Too many requests are waiting for the last tokens of a quota."
            raise GatewayError(message, 429, code="queue_full", retry_after=1)
        self._waiting[waiter] += 1
        try:
            async with asyncio.timeout(config.queue_seconds):
                while not await self._try_to_admit(claim, demand):
                    try:
                        await asyncio.wait_for(self._released.wait(), POLL_SECONDS)
                    except TimeoutError:
                        await self._share(claim.limited)
        except TimeoutError:
            raise queue_timeout(config.queue_seconds) from None
        finally:
            self._waiting -= Counter([waiter])

    def shrink(self, claim: Claim, tokens: int) -> None:
        """Lower a reservation, and let those who wait try again."""
        if tokens < claim.reserved:
            claim.reserve(tokens)
            self._released.set()
            self._released.clear()

    async def flush(self) -> None:
        """Send what is unsent, renew the reservations that are held, and read what is stale."""
        self._unsent = {each for each in self._unsent if each.held or not each.is_sent}
        accounts = list({*self._unsent, *self._stale})
        self._stale.clear()
        for start in range(0, len(accounts), BATCH_ACCOUNTS):
            async with self._exchanging:
                await self._exchange(accounts[start : start + BATCH_ACCOUNTS])

    async def expire(self) -> None:
        await self._store.expire(int(time.time() // DAY_SECONDS))

    async def _try_to_admit(self, claim: Claim, demand: Demand) -> bool:
        while self._has_room(claim, demand):
            claim.take(demand)
            try:
                await self._share(claim.limited)
            finally:  # it is judged by what all the others have taken
                claim.give_back()
            with suppress(GatewayError):
                if claim.has_room(demand):
                    claim.take(demand)
                    return True
            # What stopped it may be another replica's attempt, which is being given back too.
            self._exchange_soon(claim.limited)
            await asyncio.sleep(RETRY_SECONDS * random.uniform(1, 2))
            await self._share(claim.limited)
        return False

    def _has_room(self, claim: Claim, demand: Demand) -> bool:
        try:
            return claim.has_room(demand)
        except GatewayError:
            self._stale.update(claim.limited)  # so that no old total goes on refusing
            raise

    def _note_change(self, accounts: list[Account]) -> None:
        if len(self._unsent) < MAX_UNSENT:
            self._unsent.update(accounts)

    async def _share(self, accounts: list[Account]) -> None:
        if exchange := self._exchange_soon(accounts):
            await asyncio.wait([exchange], timeout=PATIENCE_SECONDS)

    def _exchange_soon(self, accounts: list[Account]) -> asyncio.Task[None] | None:
        """Add these to the next transaction, unless the database is failing or slow."""
        if time.monotonic() > self._trusted_until:
            for account in accounts:
                account.reserved = account.held
            self._stale.update(accounts)
            return None
        self._urgent.update(accounts)
        self._next_exchange = self._next_exchange or asyncio.create_task(self._exchange_urgent())
        return self._next_exchange

    async def _exchange_urgent(self) -> None:
        async with self._exchanging:
            accounts, self._urgent, self._next_exchange = self._urgent, set(), None
            with suppress(GatewayError):  # the database has logged it
                await self._exchange(accounts)

    async def _exchange(self, accounts: Iterable[Account]) -> None:
        by_id = {account.id: account for account in accounts}
        sent = {account_id: account.unsent() for account_id, account in by_id.items()}
        self._trusted_until = min(self._trusted_until, time.monotonic() + PATIENCE_SECONDS)
        try:
            totals = await self._store.exchange(sent, time.time(), MOST_REST_SECONDS)
        except GatewayError:
            self._trusted_until = 0
            for account in by_id.values():
                account.go_alone()
            raise
        self._trusted_until = math.inf
        for account_id, account in by_id.items():
            if account.id == account_id:  # else midnight has passed
                account.settle(sent[account_id], totals[account_id])
