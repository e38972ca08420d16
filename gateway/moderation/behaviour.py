"""Raises a doubtful score by how the text came: from several users, or after a user's other ads.

Neither flags a text that the classifier finds clean, since people also paste the same prompt.
"""

import hashlib
import math
from collections.abc import Container
from typing import Any

import regex
from cachetools import TTLCache

from gateway.neutral.caller import Caller

DOUBTFUL = 0.3
FEWEST_LETTERS = 20  # many people send the same short text
LOGIT_STEP, MOST_STEPS = 1.15, 2  # two steps take a score of 0.5 past the default threshold
REMEMBERED, REMEMBERED_SECONDS = 65_536, 86_400
BEHAVIOURS = {"repeated", "earlier_ads"}

_NOT_LETTERS = regex.compile(r"\P{L}+")


def fingerprint(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:12]


class Behaviour:
    """Holds only hashes, in memory, and keeps each key's users apart."""

    def __init__(self) -> None:
        self._senders: TTLCache[tuple[str, bytes], list[str]] = _memory()
        self._ads: TTLCache[str, list[bytes]] = _memory()
        self.cleared: Container[bytes] = ()
        """The fingerprints of the texts that are labelled normal, which count against no one."""

    def weigh(
        self, text: str, score: float, stages: list[str], caller: Caller, threshold: float
    ) -> tuple[float, list[str]]:
        """Note the text, and return its score and stages with what else counted."""
        if not caller.user or score < DOUBTFUL:
            return score, stages
        steps = {
            "repeated": self._other_senders(text, caller),
            "earlier_ads": self._earlier_ads(text, caller, is_ad=score >= threshold),
        }
        if score >= threshold or "labels" in stages or not any(steps.values()):
            return score, stages
        odds = math.exp(LOGIT_STEP * sum(min(each, MOST_STEPS) for each in steps.values()))
        raised = score * odds / (score * odds + 1 - score)
        return raised, [*stages, *(name for name in steps if steps[name])]

    def _other_senders(self, text: str, caller: Caller) -> int:
        letters = _NOT_LETTERS.sub("", text).casefold()
        if len(letters) < FEWEST_LETTERS:
            return 0
        key, sender = (caller.key, fingerprint(letters)), caller.user_fingerprint
        others = [each for each in self._senders.get(key, []) if each != sender]
        self._senders[key] = [*others[-MOST_STEPS:], sender]
        return len(others)

    def _earlier_ads(self, text: str, caller: Caller, *, is_ad: bool) -> int:
        """Only a text that was an ad by itself is remembered, so no raise leads to the next."""
        own, user = fingerprint(text), caller.user_fingerprint
        earlier = [ad for ad in self._ads.get(user, []) if ad != own and ad not in self.cleared]
        if is_ad:
            self._ads[user] = [*earlier[-MOST_STEPS:], own]
        return len(earlier)


def _memory() -> TTLCache[Any, Any]:
    return TTLCache(REMEMBERED, REMEMBERED_SECONDS)
