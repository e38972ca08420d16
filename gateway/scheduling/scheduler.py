"""Continuous batching: running streams go first, and prefill takes what is left of a budget."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Generic

from gateway.scheduling.plan import Owner, Plan, Sequence, Span
from gateway.scheduling.pool import KvPool, Prefix, Slot, common_length

HEADROOM = 16  # cells left for each running sequence, so that a newcomer is not set aside at once
WORTH_WAITING = 16  # shared tokens that justify waiting a step for another's prefill


@dataclass(frozen=True, slots=True)
class Limits:
    parallel: int
    prefill_alone: int
    """The most prompt tokens in a step that keeps no stream waiting."""
    prefill_beside_streams: int


class Scheduler(Generic[Owner]):
    """When the pool is full, cached prefixes go, then newcomers wait, then the youngest yields.

    The caller runs each plan, then appends a token to each sampled sequence or removes it.
    No sequence may grow past the pool's capacity, and the pool needs `parallel` slots or more.
    """

    def __init__(self, pool: KvPool, limits: Limits) -> None:
        self._pool = pool
        self._limits = limits
        self.waiting: OrderedDict[Sequence[Owner], None] = OrderedDict()
        self.running: dict[Sequence[Owner], Slot] = {}  # oldest first

    def add(self, sequence: Sequence[Owner]) -> None:
        self.waiting[sequence] = None

    def remove(self, sequence: Sequence[Owner]) -> None:
        self.waiting.pop(sequence, None)
        if slot := self.running.pop(sequence, None):
            self._pool.release(slot)

    def plan(self) -> Plan[Owner]:
        while not self._fits():
            self._set_aside_youngest()
        streaming = any(self._pending(sequence) == 1 for sequence in self.running)
        budget = self._limits.prefill_beside_streams if streaming else self._limits.prefill_alone
        self._admit(budget)

        spans, sampled = [], []
        for sequence, slot in self.running.items():
            size = pending = self._pending(sequence)
            if pending > 1:
                size = min(pending, budget)
                budget -= size
            if size:
                position = len(slot.tokens)
                tokens = sequence.tokens[position : position + size]
                spans.append(Span(slot.id, position, tokens, wants_logits=size == pending))
                self._pool.extend(slot, tokens)
            if size == pending:
                sampled.append(sequence)
        return Plan(self._pool.take_edits(), spans, sampled)

    def _pending(self, sequence: Sequence[Owner]) -> int:
        return len(sequence.tokens) - len(self.running[sequence].tokens)

    def _fits(self, extra: int = 0, prefix: Prefix | None = None) -> bool:
        """Is there room for all that the running sequences still have to compute, and `extra`?"""
        room = self._pool.capacity - extra - sum(map(self._pending, self.running))
        return self._pool.used <= room or self._pool.cells(self.running.values(), prefix) <= room

    def _set_aside_youngest(self) -> None:
        sequence = next(reversed(self.running))
        self.remove(sequence)
        self.add(sequence)
        self.waiting.move_to_end(sequence, last=False)

    def _admit(self, budget: int) -> None:
        while self.waiting and len(self.running) < self._limits.parallel:
            prefilling = [other for other in self.running if self._pending(other) > 1]
            if sum(map(self._pending, prefilling)) >= budget:
                return
            sequence = next(iter(self.waiting))
            prefix = self._pool.longest_prefix(sequence.tokens)
            if self._pool.rewindable and any(
                common_length(other.tokens, sequence.tokens) >= prefix.length + WORTH_WAITING
                for other in prefilling
            ):
                return
            needed = len(sequence.tokens) - prefix.length + HEADROOM * len(self.running)
            if not self._fits(needed, prefix):
                return
            del self.waiting[sequence]
            self.running[sequence] = self._pool.claim(prefix)
            if sequence.reused is None:
                sequence.reused = prefix.length
