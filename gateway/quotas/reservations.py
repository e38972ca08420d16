"""Sets tokens aside for requests in flight, so that a quota is passed by one answer at most."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from gateway.config.settings import Config
from gateway.errors import GatewayError, queue_timeout
from gateway.neutral.requests import ChatRequest, EmbedRequest, Request, RerankRequest, TextRequest
from gateway.quotas.ledger import Account
from gateway.quotas.limits import refusal, tokens_left
from gateway.storage.usage import AccountId

MOST_TOKENS_A_CHARACTER, MOST_FRAME_TOKENS = 4, 128


@dataclass(frozen=True)
class Demand:
    """The most tokens that a request can use."""

    prompts: int = 0
    answers: int = 0
    each_answer: int = 0

    @classmethod
    def of(cls, request: Request, context: int) -> "Demand":
        """Before its prompts are tokenized."""

        def most(characters: int) -> int:
            return min(context, MOST_FRAME_TOKENS + MOST_TOKENS_A_CHARACTER * characters)

        match request:
            case ChatRequest() | TextRequest():
                prompts = len(request.prompts) if isinstance(request, TextRequest) else 1
                longest = context if request.max_tokens is None else request.max_tokens
                return cls(prompts * context, prompts * request.choices, min(longest, context))
            case EmbedRequest():
                return cls(sum(most(len(text)) for text in request.inputs))
            case RerankRequest():
                shared = len(request.query) + len(request.instruction or "")
                return cls(sum(most(shared + len(text)) for text in request.documents))
        return cls()

    @property
    def tokens(self) -> int:
        return self.prompts + self.answers * self.each_answer

    @property
    def before_last_answer(self) -> int:
        return max(self.answers - 1, 0) * self.each_answer


class Reservations:
    """Answers seldom use all that they may, so a request waits for the others to end."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._released = asyncio.Event()
        self._waiting: Counter[AccountId] = Counter()

    async def wait_for_room(self, accounts: list[Account], demand: Demand) -> None:
        """It also returns once a quota is spent, for the caller to refuse."""
        if self._is_decided(accounts, demand):
            return
        config, waiter = self._config(), accounts[-1].id
        if self._waiting[waiter] >= config.max_queue:
            message = "Too many requests are waiting for the last tokens of a quota."
            raise GatewayError(message, 429, code="queue_full", retry_after=1)
        self._waiting[waiter] += 1
        try:
            async with asyncio.timeout(config.queue_seconds):
                while not self._is_decided(accounts, demand):
                    await self._released.wait()
        except TimeoutError:
            raise queue_timeout(config.queue_seconds) from None
        finally:
            self._waiting -= Counter([waiter])

    def change(self, accounts: list[Account], tokens: int, *, wake: bool = False) -> None:
        for account in accounts:
            account.reserved += tokens
        if wake and self._waiting:
            self._released.set()
            self._released.clear()

    def _is_decided(self, accounts: list[Account], demand: Demand) -> bool:
        limits = self._config().rate_limits
        if not demand.tokens or refusal(accounts, limits, time.time()):
            return True
        if demand.before_last_answer >= (left := tokens_left(accounts, limits, reserved=False)):
            message = (
                f"Only {left:,} of today's tokens are left, and these {demand.answers} answers may "
                f"take {demand.each_answer:,} each. Lower n or max_tokens."
            )
            raise GatewayError(message, 429, "n", "rate_limit_exceeded")
        return demand.before_last_answer < tokens_left(accounts, limits, reserved=True)
