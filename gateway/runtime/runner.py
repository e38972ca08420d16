"""What the step loop asks of a model."""

from typing import Protocol

from gateway.runtime.kv.tier import Block, Piece
from gateway.runtime.plan import PoolEdit, Span
from gateway.sampling.distribution import Row


class ModelRunner(Protocol):
    def forward(self, spans: list[Span]) -> list[list[Row]]:
        """The logits that each span wants, valid until the next call."""

    def edit(self, edit: PoolEdit) -> None: ...

    def save(self, slot: int, block: Block) -> memoryview:
        """A copy of the slot's cells in the block's range, or of its recurrent state."""

    def load(self, slot: int, piece: Piece, data: memoryview) -> bool:
        """Append a piece of what was saved. After False, the slot is fit only to be emptied."""
