"""What one step asks of the model: edits to the KV pool, one forward pass, then saves."""

from dataclasses import dataclass

from gateway.scheduling.sequence import Sequence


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
class Plan:
    before: list[Edit]
    spans: dict[Sequence, Span]
    after: list[Edit]
