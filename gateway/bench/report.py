"""From traces to figures."""

import statistics
from dataclasses import dataclass
from itertools import pairwise

from tabulate import tabulate

from gateway.bench.client import Trace


@dataclass(frozen=True)
class Latency:
    median: float | None
    p95: float | None


@dataclass(frozen=True)
class Result:
    workload: str
    requests: int
    tokens: int
    tokens_per_second: float
    """The median over rounds of all tokens over the round's whole time, prefill included."""
    time_to_first_token_ms: Latency
    time_between_tokens_ms: Latency


def summarise(workload: str, rounds: list[list[Trace]]) -> Result:
    traces = [trace for traces in rounds for trace in traces]
    return Result(
        workload,
        requests=len(traces),
        tokens=sum(trace.tokens for trace in traces),
        tokens_per_second=round(statistics.median(map(_tokens_per_second, rounds)), 1),
        time_to_first_token_ms=_latency([t.arrivals[0] - t.sent for t in traces if t.arrivals]),
        time_between_tokens_ms=_latency([b - a for t in traces for a, b in pairwise(t.arrivals)]),
    )


def table(results: list[Result]) -> str:
    headers = ["workload", "tokens/s"]
    for latency in ("first token", "between tokens"):
        headers += [f"{latency}\nmedian ms", "\np95 ms"]
    rows = [
        [
            result.workload,
            result.tokens_per_second,
            *vars(result.time_to_first_token_ms).values(),
            *vars(result.time_between_tokens_ms).values(),
        ]
        for result in results
    ]
    return tabulate(rows, headers, floatfmt=".1f", missingval="-")


def _tokens_per_second(traces: list[Trace]) -> float:
    seconds = max(trace.ended for trace in traces) - min(trace.sent for trace in traces)
    return sum(trace.tokens for trace in traces) / seconds


def _latency(seconds: list[float]) -> Latency:
    if not seconds:
        return Latency(None, None)
    ordered = sorted(1000 * value for value in seconds)
    p95 = ordered[-(len(ordered) // 20) - 1]  # by nearest rank
    return Latency(round(statistics.median(ordered), 2), round(p95, 2))
