"""What one step asks of the model: edits to the KV pool, a forward pass, then copies."""

from dataclasses import dataclass

from gateway.runtime.kv.tier import Block
from gateway.runtime.sequence import Origin, Sequence


@dataclass(frozen=True, slots=True)
class Truncate:
    slot: int
    length: int


@dataclass(frozen=True, slots=True)
class Rewind:
    """Take back the wrong guesses at the end of the slot's last span, before the next pass.

    Unlike `Truncate`, this moves a recurrent state back too. The state is then right only in this
    slot, and for `Spill`: a slot that shares it gets the state after the wrong guesses.
    """

    slot: int
    length: int


@dataclass(frozen=True, slots=True)
class Share:
    """Let the empty slot `target` use the first `length` cells of `source`, without copying."""

    source: int
    target: int
    length: int


@dataclass(frozen=True, slots=True)
class Spill:
    """Copy the slot's cells in this block's range, or its recurrent state, to the block's tier."""

    slot: int
    block: Block
    origin: Origin


@dataclass(frozen=True, slots=True)
class Drop:
    block: Block


@dataclass(frozen=True, slots=True)
class Touch:
    """A block on disk was used, and so were those above it."""

    block: Block
    origin: Origin
    """Empty, unless the request's text so far ends in this block."""


PoolEdit = Truncate | Rewind | Share
Edit = PoolEdit | Spill | Drop | Touch


@dataclass(frozen=True, slots=True)
class Span:
    """Tokens to append to a slot. The logits of the last `outputs` of them are wanted."""

    slot: int
    tokens: list[int]
    outputs: int


@dataclass(frozen=True, slots=True)
class Plan:
    before: list[Edit]
    spans: dict[Sequence, Span]
    after: list[Edit]
