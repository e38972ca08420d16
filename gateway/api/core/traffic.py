"""The last minutes of the metrics, so that a plot is whole when its page opens."""

import asyncio
import time
from collections import Counter, deque
from itertools import pairwise

from prometheus_client import CollectorRegistry
from typing_extensions import TypedDict

INTERVAL_SECONDS = 5
INTERVALS = 120
_CACHED = "gateway_cached_tokens_total"


class Interval(TypedDict):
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


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._samples: deque[tuple[float, Totals]] = deque(maxlen=INTERVALS)

    def intervals(self) -> list[Interval]:
        """Return the intervals, oldest first. The last is still under way."""
        samples = [*self._samples, self._sample()]
        return [_interval(end, before, after) for (_, before), (end, after) in pairwise(samples)]

    async def sample_forever(self) -> None:
        while True:
            self._samples.append(self._sample())
            await asyncio.sleep(INTERVAL_SECONDS)

    def _sample(self) -> tuple[float, Totals]:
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
        return time.time(), totals


def _interval(end: float, before: Totals, after: Totals) -> Interval:
    added = after - before
    return {
        "end": round(end, 3),
        "requests": added["requests"],
        "failed": added["failed"],
        "first_tokens": added["first_tokens"],
        "first_token_seconds": added["first_token_microseconds"] / 1e6,
        "prompt_tokens": added["prompt_tokens"],
        "cached_tokens": added["cached_tokens"],
        "running": after["running"],
        "waiting": after["waiting"],
    }
