"""Bounds the memory of all request bodies together, and picks the upload to drop for room."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from gateway.api.core.transport.census import too_large
from gateway.errors import GatewayError

MB = 2**20
MAX_HELD_BYTES = 256 * MB
# A request that is being answered cannot be dropped, so such requests may never fill the memory.
MAX_KEPT_BYTES = (224 * MB, 192 * MB, 128 * MB)  # in all, for one key, and for one end user
MAX_HEADROOM = 32 * MB
MIN_BYTES_PER_SECOND = 4096
STALLED_SECONDS = 1


@dataclass(eq=False)
class Hold:
    """The memory that one request holds."""

    key: str
    began: float
    paced_until: float
    """The time that the bytes so far pay for at the minimum rate. It is never in the future."""
    give_way: Callable[[], None] = lambda: None
    user: str = ""
    size: int = 0
    kept: bool = False

    @property
    def owner(self) -> tuple[str, str]:
        return self.key, self.user


class BodyMemory:
    """Counts bodies: as uploads until they are parsed, then as kept until their answers end."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.held = 0
        self.released = 0
        """The bytes that have stopped being counted, since this was last set to 0."""
        self._clock = clock
        self._uploads: set[Hold] = set()
        self._kept: Counter[tuple[str, ...]] = Counter()

    def open(self, key: str) -> Hold:
        now = self._clock()
        return Hold(key, began=now, paced_until=now)

    def receive(self, hold: Hold, count: int) -> None:
        """Count uploaded bytes. If memory is full, drop an upload, which may be this one."""
        hold.paced_until = min(self._clock(), hold.paced_until + count / MIN_BYTES_PER_SECOND)
        hold.size += count
        self.held += count
        self._uploads.add(hold)
        self._make_room()

    def lag(self, hold: Hold) -> float:
        """Return the seconds by which an upload is behind the minimum rate."""
        return self._clock() - hold.paced_until

    def keep(self, hold: Hold, more: int) -> None:
        """Add to a request's kept bytes. Refuse unless room remains for a smaller request."""
        assert hold.kept or not hold.size
        size = hold.size + more
        if size > (most := MAX_KEPT_BYTES[-1] - MAX_HEADROOM):
            raise too_large(f"{most:,} bytes in memory")
        needed = more + min(size, MAX_HEADROOM)
        for level, limit in zip(_levels(hold), MAX_KEPT_BYTES, strict=True):
            if self._kept[level] + needed > limit:
                raise memory_full()
        hold.size, hold.kept = size, True
        self.held += more
        self._kept.update(dict.fromkeys(_levels(hold), more))
        self._make_room()

    def release(self, hold: Hold) -> None:
        if hold.kept:
            self._kept -= Counter(dict.fromkeys(_levels(hold), hold.size))
        self._uploads.discard(hold)
        self.held -= hold.size
        self.released += hold.size
        hold.size, hold.kept = 0, False

    def _make_room(self) -> None:
        while self.held > MAX_HELD_BYTES:
            victim = self._hog()
            self.release(victim)
            victim.give_way()

    def _hog(self) -> Hold:
        """Pick the upload to drop, from the key that holds most.

        A stalled upload goes first, and then the one that has held the most for the longest.
        """
        now = self._clock()
        uploading: Counter[str] = Counter()
        for hold in self._uploads:
            uploading[hold.key] += hold.size

        def blame(hold: Hold) -> tuple[int, bool, float, int]:
            of_key = uploading[hold.key] + self._kept[hold.key,]
            stalled = now - hold.paced_until > STALLED_SECONDS
            return of_key, stalled, hold.size * (now - hold.began), hold.size

        return max(self._uploads, key=blame)


def memory_full() -> GatewayError:
    message = "Too many large requests are in progress."
    return GatewayError(message, 429, code="queue_full", retry_after=5)


def _levels(hold: Hold) -> list[tuple[str, ...]]:
    return [(), (hold.key,), hold.owner]
