"""What one request uses: for its quotas, the metrics and its line in the log."""

import time
from collections import Counter
from typing import Self

from gateway.access.demand import Demand
from gateway.access.limits import allowances, headers
from gateway.api.core.answers import Events, Stopwatch
from gateway.api.core.services import Services
from gateway.api.core.visit import Visit
from gateway.errors import GatewayError
from gateway.moderation.verdicts import Unscored, Verdict
from gateway.neutral.caller import Caller
from gateway.neutral.events import Embedded, Ending, Finished, Ranked


class Meter:
    """It is entered for the length of the request. Leaving it counts the request in the history."""

    def __init__(self, services: Services, visit: Visit, caller: Caller, model: str) -> None:
        self._services, self._visit, self.caller, self.model = services, visit, caller, model
        self._notes, self.received = visit.notes, visit.received
        self._counts: Counter[str] = Counter()
        self._demand = Demand()
        self.stopwatch = Stopwatch()
        self.standing = services.standings.of(caller)
        limits = self.standing.limits(services.config.rate_limits, visit.key.settings.rate_limits)
        self._claim = services.quotas.claim(caller, limits)
        self._notes["model"] = model
        if caller.user:
            self._notes["user"] = caller.user_fingerprint

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._services.quotas.shrink(self._claim, 0)
        if isinstance(error, GatewayError) and (
            error.status in (403, 429) or error.flagged is not None
        ):
            self._counts["refused"] += 1
        if self._counts:
            self._services.history.add(self.caller, self.model, self.received, self._counts)

    async def admit(self, demand: Demand) -> None:
        """Count the request and reserve its tokens, or refuse it."""
        self._visit.key.check_model(self.model)
        if self.standing.ban:
            raise self.standing.ban
        claim = self._claim
        try:
            await self._services.quotas.admit(claim, demand)
        finally:
            self._visit.headers |= headers(allowances(claim.accounts, claim.limits, time.time()))
        self._counts["requests"] += 1
        self._demand = demand

    def note_backend(self, backend: str) -> None:
        self._notes["backend"] = backend

    def note_verdict(self, outcome: Verdict | Unscored | None) -> None:
        if isinstance(outcome, Verdict):
            self._notes |= {"verdict": outcome.name, "score": round(max(outcome.scores), 3)}
            flagged = sum(score >= outcome.policy.threshold for score in outcome.scores)
            self._counts["flagged"] += flagged
        elif outcome:
            self._notes["verdict"] = "unscored"

    def charge_prompts(self, tokens: int) -> None:
        self.charge(tokens)
        self._services.quotas.shrink(self._claim, self._demand.tokens - self._demand.prompts)

    def charge(self, tokens: int) -> None:
        """As they are computed, since a client may leave before the totals."""
        self._counts["tokens"] += tokens
        self._claim.charge(tokens)

    def note_ending(self, ending: Ending) -> None:
        self._services.metrics.count(ending, self.model, self._notes["backend"])
        if isinstance(ending, Embedded | Ranked):
            self._notes["prompt_tokens"] = ending.prompt_tokens
            self.charge(ending.prompt_tokens - self._counts["tokens"])
        elif isinstance(ending, Finished):
            for name in ("prompt_tokens", "cached_tokens", "completion_tokens"):
                self._notes[name] = getattr(ending, name)
            self.charge(ending.prompt_tokens + ending.completion_tokens - self._counts["tokens"])
        self._services.quotas.shrink(self._claim, 0)

    async def observe(self, events: Events) -> Events:
        metrics, labels = self._services.metrics, (self.model, self._notes["backend"])
        waits, between = metrics.first_token.labels(*labels), metrics.between_tokens.labels(*labels)
        try:
            async for event in events:
                if isinstance(event, Finished):
                    self.note_ending(event)
                else:
                    self.charge(event.tokens)
                    if (seconds := self.stopwatch.lap(timed=event.choice == 0)) is not None:
                        if waits is not between:
                            self._services.traffic.note_first_token(seconds)
                        tokens = event.tokens if waits is between else 1
                        for _ in range(tokens):  # those that came together share the wait
                            waits.observe(seconds / tokens)
                        waits = between
                yield event
        except GatewayError as error:
            self._notes["error"] = error.code
            raise
