"""How long an answer took, from the moment its request was read."""

import time

from typing_extensions import TypedDict


class Timings(TypedDict):
    first_token_ms: float
    total_ms: float
    tokens_per_second: float | None
    """Of the tokens after the first."""


class Stopwatch:
    def __init__(self) -> None:
        self._started = self._last = time.perf_counter()
        self._first: float | None = None

    @property
    def has_output(self) -> bool:
        return self._first is not None

    def lap(self) -> float:
        """Note new output. Returns the seconds since the last, or since the start."""
        previous, self._last = self._last, time.perf_counter()
        self._first = self._first or self._last
        return self._last - previous

    def timings(self, tokens: int) -> Timings:
        first = self._first or self._last
        decoding = self._last - first
        return {
            "first_token_ms": round(1000 * (first - self._started), 1),
            "total_ms": round(1000 * (self._last - self._started), 1),
            "tokens_per_second": round((tokens - 1) / decoding, 1) if decoding else None,
        }
