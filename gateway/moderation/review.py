"""Keeps doubtful texts for review, and counts all scores. No request waits for the writes."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Callable

from gateway.moderation.reading import MAX_TEXT_CHARACTERS
from gateway.moderation.verdicts import Verdict
from gateway.neutral.caller import Caller
from gateway.storage.database import Database
from gateway.storage.reviews import Review, ReviewStore
from gateway.storage.scores import ScoreStore, bin_of, day_of
from gateway.storage.terms import expiry
from gateway.unicode import is_blank

BORDERLINE = 0.5
MAX_UNWRITTEN, MAX_UNWRITTEN_OF_ONE = 2048, 512

logger = logging.getLogger(__name__)


def kept_from(threshold: float) -> float:
    """The lowest score that is kept."""
    return min(BORDERLINE, threshold)


class ReviewLog:
    def __init__(self, database: Database, days: Callable[[], float | None]) -> None:
        self.reviews, self.scores = ReviewStore(database, days), ScoreStore(database)
        self._days = days
        self._unwritten: list[Review] = []
        self._unwritten_of: Counter[tuple[str, str]] = Counter()
        self._counts: Counter[tuple[int, float, str, int]] = Counter()
        self._writing = asyncio.Lock()

    def count(self, verdict: Verdict) -> None:
        """Count a request by its highest score, which decides whether it is blocked."""
        if days := self._days():
            index = bin_of(max(verdict.scores))
            self._counts[day_of(time.time()), days, verdict.policy.model, index] += 1

    def offer(self, verdict: Verdict, texts: list[str], caller: Caller, received: float) -> None:
        if not (days := self._days()):
            return
        threshold, sender = verdict.policy.threshold, (caller.key_fingerprint, caller.user)
        for index, (whole, score) in enumerate(zip(texts, verdict.scores, strict=True)):
            is_doubtful = score >= kept_from(threshold)
            if not is_doubtful and (
                random.random() >= verdict.policy.review_sample or is_blank(whole)
            ):
                continue
            unflagged = "borderline" if is_doubtful else "passed"
            text = verdict.suspect(index) or whole
            if (
                len(self._unwritten) >= MAX_UNWRITTEN
                or self._unwritten_of[sender] >= MAX_UNWRITTEN_OF_ONE
            ):
                logger.warning("Texts for review come faster than the database takes them")
                return
            review = Review(
                text=_within_limit(text),
                truncated=len(text) > MAX_TEXT_CHARACTERS,
                verdict=verdict.name if score >= threshold else unflagged,
                score=score,
                model=verdict.policy.model,
                stages=verdict.stages(index),
                key=caller.key_fingerprint,
                user=caller.user,
                expires=expiry(days),
                created=received,
            )
            self._unwritten.append(review)
            self._unwritten_of[sender] += 1

    async def flush(self) -> None:
        async with self._writing:
            if written := list(self._unwritten):
                await self.reviews.expire()  # or a repeat would join a row that is about to go
                await self.reviews.add(written)
                del self._unwritten[: len(written)]
                self._unwritten_of -= Counter((each.key, each.user) for each in written)
            if counts := self._counts.copy():
                await self.scores.add(counts)
                self._counts -= counts

    async def expire(self) -> None:
        await self.reviews.expire()
        await self.scores.expire(self._days())


def _within_limit(text: str) -> str:
    """Its two ends, where an ad is usually stuck on."""
    half = MAX_TEXT_CHARACTERS // 2
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"
