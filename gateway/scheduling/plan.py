"""What one step asks of the model: edits to the KV pool, one forward pass, then saves."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

Owner = TypeVar("Owner")


@dataclass(eq=False, slots=True)
class Sequence(Generic[Owner]):
    """A prompt and the tokens generated after it so far.

    An image's cells are one negative number, repeated. They can be computed in slices, but are
    shared only whole, because the model gives them all one position.
    """

    tokens: list[int]
    owner: Owner
    caller: str = ""
    salt: str = ""
    """Only sequences with the same salt share cells."""
    marks: set[int] = field(default_factory=set)
    """Lengths at which later prompts are likely to diverge."""
    draft: list[int] = field(default_factory=list)
    """Guesses at the next tokens, to be checked in the same pass."""
    unscored: int | None = None
    """While its prompt is being scored: the first position whose logits are still wanted."""
    streaming: bool = False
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
class Save:
    """Keep a copy of the slot's recurrent state under this number."""

    slot: int
    state: int


@dataclass(frozen=True, slots=True)
class Restore:
    slot: int
    state: int


@dataclass(frozen=True, slots=True)
class Forget:
    state: int


Edit = Truncate | Share | Save | Restore | Forget


@dataclass(frozen=True, slots=True)
class Span:
    """Tokens to append to a slot. The logits of the last `outputs` of them are wanted."""

    slot: int
    tokens: list[int]
    outputs: int


@dataclass(frozen=True, slots=True)
class Plan(Generic[Owner]):
    before: list[Edit]
    spans: dict[Sequence[Owner], Span]
    after: list[Edit]
