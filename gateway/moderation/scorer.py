"""Scores texts on a classifier's session, and remembers the scores."""

import hashlib
import secrets
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gateway.neutral.events import Scored
from gateway.neutral.requests import ClassifyRequest
from gateway.sessions.session import Session

REMEMBERED_TEXTS = 16_384


class Scorer:
    def __init__(self) -> None:
        # By session, because the next one may load retrained weights.
        self._scores: WeakKeyDictionary[Session, LRUCache[bytes, float]] = WeakKeyDictionary()

    async def score(self, session: Session, texts: list[str], caller: str) -> list[float]:
        """For each text, the probability that it is an ad."""
        if session not in self._scores:
            self._scores[session] = LRUCache(REMEMBERED_TEXTS)
        remembered = self._scores[session]
        keys = [hashlib.sha256(f"{caller}:{text}".encode()).digest() for text in texts]
        scores = {key: remembered[key] for key in keys if key in remembered}
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in scores}:
            request = ClassifyRequest(
                id=secrets.token_hex(12), caller=caller, texts=list(new.values())
            )
            scores |= zip(new, (await session.ask(request, Scored)).scores, strict=True)
            remembered.update(scores)
        return [scores[key] for key in keys]
