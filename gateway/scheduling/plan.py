"""What one step asks of the model: edits to the KV pool, then one forward pass."""

from dataclasses import dataclass
from typing import Generic, TypeVar

Owner = TypeVar("Owner")


@dataclass(eq=False, slots=True)
class Sequence(Generic[Owner]):
    """A prompt and the tokens generated after it so far."""

    tokens: list[int]
    owner: Owner
    reused: int | None = None
    """How many tokens were already in the pool when it first ran."""


@dataclass(frozen=True, slots=True)
class Truncate:
    slot: int
    length: int


@dataclass(frozen=True, slots=True)
class Share:
    """Let the empty slot `target` use the first `length` cells of `source`, without copying."""

    source: int
    target: int
    length: int


@dataclass(frozen=True, slots=True)
class Span:
    """Tokens to append to a slot, from `position` on."""

    slot: int
    position: int
    tokens: list[int]
    wants_logits: bool


@dataclass(frozen=True, slots=True)
class Plan(Generic[Owner]):
    edits: list[Truncate | Share]
    spans: list[Span]
    sampled: list[Sequence[Owner]]
    """The sequences of the spans that want logits, in the same order."""
