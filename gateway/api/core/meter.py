"""What one request uses: for its quotas, the metrics and its line in the log."""

import time

from gateway.api.core.answers import Events, Stopwatch
from gateway.api.core.services import Services
from gateway.api.core.visit import Visit
from gateway.errors import GatewayError
from gateway.moderation.verdicts import Unscored, Verdict
from gateway.neutral.caller import Caller
from gateway.neutral.events import Embedded, Ending, Finished, Ranked
from gateway.quotas.limits import allowances, headers, take_request
from gateway.quotas.reservations import Demand


class Meter:
    def __init__(self, services: Services, visit: Visit, caller: Caller, model: str) -> None:
        self._services, self._notes, self._model = services, visit.notes, model
        self._headers = visit.headers
        self._charged = self._reserved = 0
        self._demand = Demand()
        self.stopwatch = Stopwatch()
        self._notes["model"] = model
        if caller.user:
            self._notes["user"] = caller.user_fingerprint
        self._accounts = services.ledger.accounts(caller, time.time())

    async def admit(self, demand: Demand) -> None:
        """Count the request and reserve its tokens until `release`, or refuse it."""
        await self._services.reservations.wait_for_room(self._accounts, demand)
        now, limits = time.time(), self._services.config.rate_limits
        refusal = take_request(self._accounts, limits, now)
        self._headers |= headers(allowances(self._accounts, limits, now))
        if refusal:
            raise refusal
        self._services.ledger.add(self._accounts, requests=1)
        self._demand = demand
        self._reserve(demand.tokens, wake=False)

    def release(self) -> None:
        self._reserve(0, wake=True)

    def note_backend(self, backend: str) -> None:
        self._notes["backend"] = backend

    def note_verdict(self, outcome: Verdict | Unscored | None) -> None:
        if isinstance(outcome, Verdict):
            self._notes |= {"verdict": outcome.name, "score": round(max(outcome.scores), 3)}
            flagged = sum(score >= outcome.policy.threshold for score in outcome.scores)
            self._services.ledger.add(self._accounts, flagged=flagged)
        elif outcome:
            self._notes["verdict"] = "unscored"

    def charge_prompts(self, tokens: int) -> None:
        self.charge(tokens)
        self._reserve(self._demand.tokens - self._demand.prompts, wake=True)

    def charge(self, tokens: int) -> None:
        """As they are computed, since a client may leave before the totals."""
        self._charged += tokens
        self._services.ledger.add(self._accounts, tokens=tokens)
        self._reserve(max(self._reserved - tokens, 0), wake=False)

    def note_ending(self, ending: Ending) -> None:
        self._services.metrics.count(ending, self._model, self._notes["backend"])
        if isinstance(ending, Embedded | Ranked):
            self._notes["prompt_tokens"] = ending.prompt_tokens
            self.charge(ending.prompt_tokens - self._charged)
        elif isinstance(ending, Finished):
            for name in ("prompt_tokens", "cached_tokens", "completion_tokens"):
                self._notes[name] = getattr(ending, name)
            self.charge(ending.prompt_tokens + ending.completion_tokens - self._charged)
        self.release()

    async def observe(self, events: Events) -> Events:
        metrics, labels = self._services.metrics, (self._model, self._notes["backend"])
        waits, between = metrics.first_token.labels(*labels), metrics.between_tokens.labels(*labels)
        try:
            async for event in events:
                if isinstance(event, Finished):
                    self.note_ending(event)
                else:
                    self.charge(event.tokens)
                    if (seconds := self.stopwatch.lap(timed=event.choice == 0)) is not None:
                        tokens = event.tokens if waits is between else 1
                        for _ in range(tokens):  # those that came together share the wait
                            waits.observe(seconds / tokens)
                        waits = between
                yield event
        except GatewayError as error:
            self._notes["error"] = error.code
            raise

    def _reserve(self, tokens: int, *, wake: bool) -> None:
        self._services.reservations.change(self._accounts, tokens - self._reserved, wake=wake)
        self._reserved = tokens
