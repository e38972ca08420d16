"""The latest texts' scores. A spammer repeats a text, and a tool loop repeats its user's turn."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from gateway.engines.classifier.cascade import Cascade

REMEMBERED_TEXTS = 16_384


@dataclass(eq=False, slots=True)
class TextScore:
    score: float
    stages: list[str]
    key: bytes | None = None
    """What it is remembered by. A ruling is not remembered."""


class ScoreCache:
    """Any thread may use it. It holds one cascade's scores, and forgets them for the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cascade: Cascade | None = None
        self._scores: LRUCache[bytes, TextScore] = LRUCache(REMEMBERED_TEXTS)

    def get(self, cascade: Cascade, key: bytes) -> TextScore | None:
        with self._lock:
            return self._scores.get(key) if cascade is self._cascade else None

    def put(self, cascade: Cascade, texts: list[TextScore]) -> None:
        with self._lock:
            if cascade is not self._cascade:
                self._cascade = cascade
                self._scores.clear()
            self._scores.update({text.key: text for text in texts if text.key})
