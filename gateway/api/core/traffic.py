"""The last minutes of the metrics, so that a plot is whole when its page opens."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from prometheus_client import CollectorRegistry
from typing_extensions import TypedDict

INTERVAL_SECONDS = 5
INTERVALS = 120
MAX_WAITS = 500  # of one interval. Past that, its percentiles are of the latest
_CACHED = "gateway_cached_tokens_total"


class Percentiles(TypedDict):
    """Of the waits for a first token, in seconds. Both are null if no answer began."""

    first_token_median: float | None
    first_token_p95: float | None


class Interval(Percentiles):
    end: float
    requests: int
    """Requests to a model only: a probe or a look at the console does not count."""
    failed: int
    """How many of the requests had a status of 400 or more."""
    first_tokens: int
    first_token_seconds: float
    """The sum of the waits for those first tokens."""
    prompt_tokens: int
    cached_tokens: int
    running: int
    waiting: int
    """`running` and `waiting` count sequences at the interval's end."""


Totals = Counter[str]


class Sample(NamedTuple):
    end: float
    totals: Totals
    waits: list[float]
    """For the first tokens since the sample before."""


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._samples: deque[Sample] = deque(maxlen=INTERVALS)
        self._waits: deque[float] = deque(maxlen=MAX_WAITS)

    def note_first_token(self, seconds: float) -> None:
        """The metric's buckets are too wide to give a percentile."""
        self._waits.append(seconds)

    def percentiles(self) -> Percentiles:
        """Return those of all the intervals together."""
        earlier = [wait for sample in list(self._samples)[1:] for wait in sample.waits]
        return _percentiles([*earlier, *self._waits])

    def intervals(self) -> list[Interval]:
        """Return the intervals, oldest first. The last is still under way."""
        samples = [*self._samples, self._sample()]
        return [_interval(before, after) for before, after in pairwise(samples)]

    async def sample_forever(self) -> None:
        while True:
            self._samples.append(self._sample())
            self._waits.clear()
            await asyncio.sleep(INTERVAL_SECONDS)

    def _sample(self) -> Sample:
        samples = [sample for family in self._registry.collect() for sample in family.samples]
        caching = {each.labels["model"] for each in samples if each.name == _CACHED}
        totals: Totals = Counter()
        for name, labels, value, *_ in samples:
            if name == "gateway_requests_total":
                if labels["model"] and not labels["route"].endswith("/load"):
                    totals["requests"] += int(value)
                    totals["failed"] += int(value) if int(labels["status"]) >= 400 else 0
            elif name == "gateway_queue_sequences":
                totals[labels["state"]] += int(value)
            elif name == "gateway_time_to_first_token_seconds_sum":
                totals["first_token_microseconds"] += round(value * 1e6)
            elif name == "gateway_time_to_first_token_seconds_count":
                totals["first_tokens"] += int(value)
            elif name == _CACHED:
                totals["cached_tokens"] += int(value)
            # An embedder's prompts could never be hits.
            elif name == "gateway_prompt_tokens_total" and labels["model"] in caching:
                totals["prompt_tokens"] += int(value)
        return Sample(time.time(), totals, sorted(self._waits))


def _percentiles(waits: Iterable[float]) -> Percentiles:
    ordered = sorted(waits)

    def nearest_rank(percent: int) -> float | None:
        return round(ordered[math.ceil(len(ordered) * percent / 100) - 1], 6) if ordered else None

    return {"first_token_median": nearest_rank(50), "first_token_p95": nearest_rank(95)}


def _interval(before: Sample, after: Sample) -> Interval:
    added = after.totals - before.totals
    return {
        **_percentiles(after.waits),
        "end": round(after.end, 3),
        "requests": added["requests"],
        "failed": added["failed"],
        "first_tokens": added["first_tokens"],
        "first_token_seconds": added["first_token_microseconds"] / 1e6,
        "prompt_tokens": added["prompt_tokens"],
        "cached_tokens": added["cached_tokens"],
        "running": after.totals["running"],
        "waiting": after.totals["waiting"],
    }
