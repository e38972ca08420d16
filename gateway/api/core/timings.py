"""How long an answer took, from the moment its request was read."""

import time

from typing_extensions import TypedDict


class Timings(TypedDict):
    first_token_ms: float | None
    total_ms: float
    tokens_per_second: float | None
    """Of the tokens after the first."""


class Stopwatch:
    def __init__(self) -> None:
        self._started = self._last = self._lap = time.perf_counter()
        self._first: float | None = None

    def lap(self, *, timed: bool) -> float | None:
        """Note new output. If `timed`, give the seconds since the last such, or the start."""
        self._last = time.perf_counter()
        self._first = self._first or self._last
        if not timed:
            return None
        previous, self._lap = self._lap, self._last
        return self._lap - previous

    def timings(self, tokens: int = 0) -> Timings:
        decoding = self._last - (self._first or self._last)
        return {
            "first_token_ms": self._first and round(1000 * (self._first - self._started), 1),
            "total_ms": round(1000 * (time.perf_counter() - self._started), 1),
            "tokens_per_second": round((tokens - 1) / decoding, 1) if decoding else None,
        }
