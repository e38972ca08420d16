"""Which texts are kept for review. They are written behind the request, which never waits."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from gateway.errors import GatewayError
from gateway.moderation.limits import MAX_TEXT_CHARACTERS
from gateway.moderation.verdicts import Verdict
from gateway.neutral.caller import Caller
from gateway.storage.reviews import Review, ReviewStore
from gateway.storage.terms import expiry

BORDERLINE = 0.5
MAX_UNWRITTEN = 1024

logger = logging.getLogger(__name__)


def kept_from(threshold: float) -> float:
    """The lowest score that is kept."""
    return min(BORDERLINE, threshold)


class ReviewQueue:
    def __init__(self, store: ReviewStore, days: Callable[[], float | None]) -> None:
        self._store, self._days = store, days
        self._unwritten: list[Review] = []
        self._writing = asyncio.Lock()
        self._wanted = asyncio.Event()

    def offer(self, verdict: Verdict, texts: list[str], caller: Caller) -> None:
        if not (days := self._days()):
            return
        threshold = verdict.policy.threshold
        for index, (text, score) in enumerate(zip(texts, verdict.scores, strict=True)):
            if score < kept_from(threshold):
                continue
            if len(self._unwritten) >= MAX_UNWRITTEN:
                logger.warning("Texts for review come faster than the disk takes them")
                return
            review = Review(
                text=_within_limit(text),
                truncated=len(text) > MAX_TEXT_CHARACTERS,
                verdict=verdict.name if score >= threshold else "borderline",
                score=score,
                model=verdict.policy.model,
                stages=verdict.stages(index),
                key=caller.key_fingerprint,
                user=caller.user,
                expires=expiry(days),
            )
            self._unwritten.append(review)
            self._wanted.set()

    async def flush(self) -> None:
        async with self._writing:
            reviews, self._unwritten = self._unwritten, []
            if reviews:
                with suppress(GatewayError):  # the store has logged it
                    await self._store.expire()  # or a repeat would join a row that is about to go
                    await self._store.add(reviews)

    async def flush_forever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            await self.flush()


def _within_limit(text: str) -> str:
    """Its two ends, where an ad is usually stuck on."""
    half = MAX_TEXT_CHARACTERS // 2
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"
