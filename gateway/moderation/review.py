"""Keeps doubtful texts for review, and counts all scores. No request waits for the writes."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable

from gateway.errors import GatewayError
from gateway.moderation.reading import MAX_TEXT_CHARACTERS
from gateway.moderation.verdicts import Verdict
from gateway.neutral.caller import Caller
from gateway.storage.reviews import Review, ReviewStore
from gateway.storage.scores import ScoreStore, bin_of, day_of
from gateway.storage.terms import expiry

BORDERLINE = 0.5
MAX_UNWRITTEN = 1024

logger = logging.getLogger(__name__)


def kept_from(threshold: float) -> float:
    """The lowest score that is kept."""
    return min(BORDERLINE, threshold)


class ReviewLog:
    def __init__(
        self, reviews: ReviewStore, scores: ScoreStore, days: Callable[[], float | None]
    ) -> None:
        self.reviews, self.scores, self._days = reviews, scores, days
        self._unwritten: list[Review] = []
        self._counts: Counter[tuple[int, float, str, int]] = Counter()
        self._writing = asyncio.Lock()

    def count(self, verdict: Verdict) -> None:
        """Count a request by its highest score, which decides whether it is blocked."""
        if days := self._days():
            index = bin_of(max(verdict.scores))
            self._counts[day_of(time.time()), days, verdict.policy.model, index] += 1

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

    async def flush(self) -> None:
        """If the store fails, which it logs, the texts are dropped and the counts wait."""
        async with self._writing:
            reviews, self._unwritten = self._unwritten, []
            counts, self._counts = self._counts, Counter()
            try:
                if reviews:
                    await self.reviews.expire()  # or a repeat would join a row that is about to go
                    await self.reviews.add(reviews)
                if counts:
                    await self.scores.add(counts)
            except GatewayError:
                self._counts += counts

    async def maintain(self) -> None:
        await self.flush()
        await self.reviews.expire()
        await self.scores.expire(self._days())


def _within_limit(text: str) -> str:
    """Its two ends, where an ad is usually stuck on."""
    half = MAX_TEXT_CHARACTERS // 2
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"
