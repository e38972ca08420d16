"""What the pipeline gives back to a route."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Generic, TypeVar

from gateway.api.core.provenance import Provenance
from gateway.api.core.timings import Stopwatch
from gateway.moderation.verdicts import Unscored, Verdict
from gateway.neutral.events import Delta, Finished
from gateway.sampling.settings import Sampling

Result = TypeVar("Result")
Events = AsyncIterator[Delta | Finished]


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
    """With the defaults that apply."""
    prompt_tokens: int
    verdict: Verdict | Unscored | None
    events: Events
    stopwatch: Stopwatch
    claims: AsyncExitStack
    """Closing it cancels the request. A stream takes it over, with `pop_all`."""


def by_choice(events: list[Delta | Finished]) -> tuple[list[list[Delta]], Finished]:
    """A whole answer's events as each choice's deltas, and the totals."""
    choices: dict[int, list[Delta]] = {}
    for event in events:
        if isinstance(event, Delta):
            choices.setdefault(event.choice, []).append(event)
    assert isinstance(events[-1], Finished)
    return [choices[index] for index in sorted(choices)], events[-1]
