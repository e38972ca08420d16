"""What the runtime asks of a model: forward passes, and changes to its KV pool."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from gateway.runtime.kv.tier import Block, Piece

if TYPE_CHECKING:
    from gateway.sampling.distribution import Row


@dataclass(frozen=True, slots=True)
class Span:
    """Tokens to append to a slot. The logits of the last `outputs` of them are wanted."""

    slot: int
    tokens: list[int]
    outputs: int


@dataclass(frozen=True, slots=True)
class Truncate:
    slot: int
    length: int


@dataclass(frozen=True, slots=True)
class Rewind:
    """Take back the wrong guesses at the end of the slot's last span, before the next pass.

    Unlike `Truncate`, this moves a recurrent state back too. The state is then right only in this
    slot, and for `save`: a slot that shares it gets the state after the wrong guesses.
    """

    slot: int
    length: int


@dataclass(frozen=True, slots=True)
class Share:
    """Let the empty slot `target` use the first `length` cells of `source`, without copying."""

    source: int
    target: int
    length: int


PoolEdit = Truncate | Rewind | Share


class ModelRunner(Protocol):
    def forward(self, spans: list[Span]) -> "list[list[Row]]":
        """Return the logits that each span wants, valid until the next call."""

    def edit(self, edit: PoolEdit) -> None: ...

    def save(self, slot: int, block: Block) -> memoryview:
        """Copy the slot's cells in the block's range, or its recurrent state."""

    def load(self, slot: int, piece: Piece, data: memoryview) -> bool:
        """Append a piece of what was saved. After False, the slot is fit only to be emptied."""
