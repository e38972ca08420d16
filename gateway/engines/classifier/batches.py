"""The windows that wait for the encoder, and the scores of the latest texts."""

import threading
from collections import Counter
from dataclasses import dataclass, field

from cachetools import LRUCache

from gateway.engines.classifier.cascade import BATCH_TOKENS, Cascade
from gateway.engines.classifier.encoders.second_stage import Window
from gateway.engines.classifier.passages import Passage, TextScore
from gateway.errors import GatewayError
from gateway.fairness.shares import FairShares, Owner

REMEMBERED_TEXTS = 16_384
MAX_QUEUED_WINDOWS = 4096  # for each user: minutes of work. Below it, any one request is taken


class ScoreCache:
    """A thread-safe cache of one cascade's scores, emptied when the cascade changes."""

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


@dataclass(eq=False, slots=True)
class Job:
    request_id: str
    owner: Owner
    cascade: Cascade
    messages: list[list[Passage]] = field(default_factory=list)
    scored: list[TextScore] = field(default_factory=list)
    unread: list[tuple[Window, TextScore]] = field(default_factory=list)


class Batches:
    def __init__(self) -> None:
        self._jobs: dict[Owner, Job] = {}
        self._shares = FairShares()
        self._windows: Counter[Owner] = Counter()  # by key and user

    def __len__(self) -> int:
        return self._windows.total()

    def add(self, job: Job) -> None:
        if self._windows[job.owner[:-1]] >= MAX_QUEUED_WINDOWS:
            message = f"The classifier already has {MAX_QUEUED_WINDOWS} pieces of text to score."
            raise GatewayError(message, status=429, code="queue_full", retry_after=5)
        self._jobs[job.owner] = job
        self._shares.join(job.owner)
        self._windows[job.owner[:-1]] += len(job.unread)

    def discard(self, job: Job) -> None:
        if self._jobs.pop(job.owner, None):
            self._shares.leave(job.owner)
            self._windows -= Counter({job.owner[:-1]: len(job.unread)})

    def take(self) -> list[tuple[Window, TextScore]]:
        """Return a batch of the queued windows, without waiting for it to fill."""
        batch, tokens = [], 0
        while tokens < BATCH_TOKENS and (owner := self._shares.next()):
            job = self._jobs[owner]
            window, text = job.unread.pop()
            batch.append((window, text))
            tokens += len(window.tokens)
            self._shares.charge(owner, len(window.tokens))
            self._windows[owner[:-1]] -= 1
            if not job.unread:
                self.discard(job)
        return batch
