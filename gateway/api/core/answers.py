"""What the pipeline gives back to a route."""

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from msgspec.structs import replace
from typing_extensions import TypedDict

from gateway.api.core.provenance import Provenance
from gateway.moderation.verdicts import Unscored, Verdict
from gateway.neutral.events import CallDelta, Delta, Finished
from gateway.sampling.settings import Sampling

Result = TypeVar("Result")
Events = AsyncIterator[Delta | Finished]


class Timings(TypedDict):
    first_token_ms: float | None
    total_ms: float
    tokens_per_second: float | None
    """The rate of the tokens after the first."""


class Stopwatch:
    def __init__(self) -> None:
        self._started = self._last = self._lap = time.perf_counter()
        self._first: float | None = None

    def lap(self, *, timed: bool) -> float | None:
        """Note new output. If `timed`, return the seconds since the last timed lap or the start."""
        self._last = time.perf_counter()
        self._first = self._first or self._last
        if not timed:
            return None
        previous, self._lap = self._lap, self._last
        return self._lap - previous

    @property
    def phases(self) -> tuple[float, float]:
        """The seconds until the first output, and from it to the last."""
        first = self._first or self._last
        return first - self._started, self._last - first

    def timings(self, tokens: int = 0) -> Timings:
        decoding = self._last - (self._first or self._last)
        return {
            "first_token_ms": self._first and round(1000 * (self._first - self._started), 1),
            "total_ms": round(1000 * (time.perf_counter() - self._started), 1),
            "tokens_per_second": round((tokens - 1) / decoding, 1) if decoding else None,
        }


@dataclass(frozen=True)
class Answered(Generic[Result]):
    """An answer that came whole."""

    result: Result
    origin: Provenance
    verdict: Verdict | Unscored | None
    stopwatch: Stopwatch


class Envelope(Provenance):
    """What an answer and each of its chunks have in common."""

    id: str
    created: int
    model: str


@dataclass(frozen=True)
class Answering:
    envelope: Envelope
    sampling: Sampling
    """The request's settings, with the defaults filled in."""
    prompt_tokens: int
    verdict: Verdict | Unscored | None
    events: Events
    stopwatch: Stopwatch
    claims: AsyncExitStack
    """Closing this stack cancels the request. A stream takes it over with `pop_all`."""

    @property
    def origin(self) -> Provenance:
        fields = self.envelope
        return {"engine": fields["engine"], "backend": fields["backend"], "meta": fields["meta"]}


def by_choice(events: list[Delta | Finished]) -> tuple[list[list[Delta]], Finished]:
    """Split a whole answer's events into each choice's deltas, and the totals."""
    choices: dict[int, list[Delta]] = {}
    for event in events:
        if isinstance(event, Delta):
            choices.setdefault(event.choice, []).append(event)
    assert isinstance(events[-1], Finished)
    return [choices[index] for index in sorted(choices)], events[-1]


def whole_calls(pieces: Iterable[CallDelta]) -> list[CallDelta]:
    """Join the pieces of one choice's calls."""
    runs = (list(run) for _, run in groupby(pieces, lambda piece: piece.index))
    return [replace(run[0], arguments="".join(each.arguments for each in run)) for run in runs]
