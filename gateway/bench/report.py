"""Summarises traces as figures, and prints them as a table."""

import statistics
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from tabulate import tabulate

from gateway.bench.client import Trace
from gateway.bench.workloads import WORKLOADS, tokens_per_second


@dataclass(frozen=True)
class Latency:
    median: float | None
    p95: float | None


@dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: list[float]) -> Self:
        return cls(*(round(pick(values), 3) for pick in (statistics.median, min, max)))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.least:.2f} to {self.most:.2f})"


@dataclass(frozen=True)
class Result:
    workload: str
    url: str
    figure: Spread
    unit: str
    ratio: Spread | None
    """The first server's figure over this one's, round by round."""
    requests: int
    tokens: int
    tokens_per_second: float
    """The median over rounds of a round's tokens divided by its time, prefill included."""
    time_to_first_token_ms: Latency
    time_between_tokens_ms: Latency
    prompt_tokens: int
    cached_percent: float | None
    """The share of prompt tokens that the server says it did not compute."""


def summarise(
    workload: str, url: str, rounds: list[list[Trace]], *, first: list[list[Trace]]
) -> Result:
    figure, traces = WORKLOADS[workload].figure, [trace for each in rounds for trace in each]
    ratios = [figure(a) / figure(b) for a, b in zip(first, rounds, strict=True) if figure(b)]
    return Result(
        workload,
        url,
        Spread.of([figure(each) for each in rounds]),
        WORKLOADS[workload].unit,
        ratio=Spread.of(ratios) if ratios and rounds is not first else None,
        requests=len(traces),
        tokens=sum(trace.tokens for trace in traces),
        tokens_per_second=round(statistics.median(map(tokens_per_second, rounds)), 1),
        time_to_first_token_ms=_latency([t.arrivals[0] - t.sent for t in traces if t.arrivals]),
        time_between_tokens_ms=_latency([b - a for t in traces for a, b in pairwise(t.arrivals)]),
        prompt_tokens=sum(trace.prompt_tokens for trace in traces),
        cached_percent=_cached_percent(traces),
    )


def table(results: list[Result]) -> str:
    rows = [
        {
            "workload": result.workload,
            "server": result.url,
            "figure": f"{result.figure.median:.2f} {result.unit}",
            "first server / this": result.ratio,
            "tokens/s": result.tokens_per_second,
            "first token\nmedian ms": result.time_to_first_token_ms.median,
            "\np95 ms": result.time_to_first_token_ms.p95,
            "between tokens\nmedian ms": result.time_between_tokens_ms.median,
            " \np95 ms": result.time_between_tokens_ms.p95,
            "prompt\ncached %": result.cached_percent,
        }
        for result in results
    ]
    if not any(result.ratio for result in results):
        for row in rows:
            del row["server"], row["first server / this"]
    return tabulate(rows, "keys", floatfmt=".1f", missingval="-")


def _cached_percent(traces: list[Trace]) -> float | None:
    cached = [trace.cached_tokens for trace in traces if trace.cached_tokens is not None]
    total = sum(trace.prompt_tokens for trace in traces)
    return round(100 * sum(cached) / total, 1) if cached and total else None


def _latency(seconds: list[float]) -> Latency:
    if not seconds:
        return Latency(None, None)
    ordered = sorted(1000 * value for value in seconds)
    p95 = ordered[-(len(ordered) // 20) - 1]  # by nearest rank
    return Latency(round(statistics.median(ordered), 2), round(p95, 2))
