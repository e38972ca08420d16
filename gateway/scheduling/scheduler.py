"""Continuous batching: running streams go first, and prefill takes what is left of a budget."""

from dataclasses import dataclass
from typing import Generic

from gateway.scheduling.plan import Owner, Plan, Sequence, Span
from gateway.scheduling.pool import KvPool, Prefix
from gateway.scheduling.queue import FairQueue
from gateway.scheduling.tree import common_length, outside_images

HEADROOM = 16  # cells left for each running sequence, so that a newcomer is not set aside at once
WORTH_SHARING = 16  # tokens that justify waiting a step for another's prefill, or a saved state


@dataclass(frozen=True, slots=True)
class Limits:
    parallel: int
    prefill_alone: int
    """The most tokens in a step that keeps no stream waiting."""
    prefill_beside_streams: int
    drafted: int = 0
    """The most draft tokens in a step."""
    scored: int = 32
    """The most prompt tokens in a step whose logits are wanted."""
    sharing: bool = True


class Scheduler(Generic[Owner]):
    """When the pool is full, cached prefixes go, then newcomers wait, then the youngest yields.

    The caller runs each plan, appends to each sequence that got logits, and calls `settle` on it.
    No sequence may grow past the pool's capacity, and the pool needs `parallel` slots or more.
    """

    def __init__(self, pool: KvPool, limits: Limits) -> None:
        self.pool = pool
        self.limits = limits
        self.waiting: FairQueue[Owner] = FairQueue()
        self.running: dict[Sequence[Owner], int] = {}  # their slots, oldest first

    def add(self, sequence: Sequence[Owner]) -> None:
        self.waiting.add(sequence)

    def remove(self, sequence: Sequence[Owner]) -> None:
        self.waiting.discard(sequence)
        if sequence in self.running:
            self.pool.release(self.running.pop(sequence), keep=self.limits.sharing)

    def settle(self, sequence: Sequence[Owner]) -> None:
        """Its last token was just drawn. The cells of wrong guesses are freed."""
        self.pool.rewind(self.running[sequence], len(sequence.tokens) - 1)
        sequence.draft, sequence.streaming = [], True

    def plan(self) -> Plan[Owner]:
        while self._room() < 0:
            self._set_aside_youngest()
        limits = self.limits
        streams = [sequence for sequence in self.running if sequence.streaming]
        prefill = limits.prefill_beside_streams if streams else limits.prefill_alone
        self._admit(prefill)

        spans = {}
        left, guesses = limits.prefill_alone, min(limits.drafted, self._room())
        for sequence in streams:  # more than one token is pending where a grammar forced them
            tokens = self._next_tokens(sequence, 1 + left)
            draft = sequence.draft[:guesses] if len(tokens) == self._pending(sequence) else []
            left, guesses = left + 1 - len(tokens), guesses - len(draft)
            spans[sequence] = self._span(sequence, tokens, draft)
        # Kernels work in tiles, so the budget is for the whole step, if that leaves enough.
        taken = sum(len(span.tokens) for span in spans.values())
        left = min(left, prefill - taken if 2 * taken <= prefill else prefill)
        scores = limits.scored
        for sequence in self.running:
            most = left if sequence.unscored is None else min(left, scores)
            if most and not sequence.streaming:
                span = spans[sequence] = self._span(sequence, self._next_tokens(sequence, most), [])
                left -= len(span.tokens)
                scores -= span.outputs if sequence.unscored is not None else 0
        before = self.pool.take_edits()
        for sequence, span in spans.items():
            if self.pool.length(span.slot) in sequence.marks:
                self.pool.save(span.slot)
        return Plan(before, spans, self.pool.take_edits())

    def _pending(self, sequence: Sequence[Owner]) -> int:
        return len(sequence.tokens) - self.pool.length(self.running[sequence])

    def _room(self) -> int:
        """The cells that are left once the running sequences have computed all that they have."""
        return self.pool.capacity - self.pool.pinned - sum(map(self._pending, self.running))

    def _next_tokens(self, sequence: Sequence[Owner], most: int) -> list[int]:
        start = self.pool.length(self.running[sequence])
        end = min([start + most, *(mark for mark in sequence.marks if mark > start)])
        return sequence.tokens[start:end]

    def _span(self, sequence: Sequence[Owner], tokens: list[int], draft: list[int]) -> Span:
        outputs = 1 + len(draft) if len(tokens) == self._pending(sequence) else 0
        self.pool.extend(self.running[sequence], tokens + draft)
        if sequence.unscored is not None:
            outputs = max(self.pool.length(self.running[sequence]) - sequence.unscored, 0)
        return Span(self.running[sequence], tokens + draft, outputs)

    def _set_aside_youngest(self) -> None:
        sequence = next(reversed(self.running))
        self.remove(sequence)
        sequence.streaming = False
        self.waiting.add(sequence, first=True)

    def _admit(self, budget: int) -> None:
        while self.waiting and len(self.running) < self.limits.parallel:
            sequence = self.waiting.next(self.running)
            prefilling = [other for other in self.running if not other.streaming]
            prefix = self.pool.longest_prefix(self._reusable(sequence), sequence.salt)
            if any(self._waits_for(other, sequence, prefix) for other in prefilling):
                return
            needed = len(sequence.tokens) - prefix.length + self.pool.unpinned(prefix)
            busy = sum(map(self._pending, prefilling)) >= budget
            if busy or needed + HEADROOM * len(self.running) > self._room():
                return
            self.waiting.discard(sequence)
            self.running[sequence] = self.pool.claim(prefix)
            if not self.pool.max_states:
                sequence.marks = set()
            elif prefix.matched >= prefix.length + WORTH_SHARING:
                sequence.marks.add(prefix.matched)  # two prompts part here, so a third may too
            if sequence.reused is None:
                sequence.reused = prefix.length

    def _reusable(self, sequence: Sequence[Owner]) -> list[int]:
        """Its tokens up to the first whose logits are wanted."""
        if not self.limits.sharing:
            return []
        end = sequence.unscored
        return sequence.tokens if end is None else sequence.tokens[: end + 1]

    def _waits_for(
        self, leader: Sequence[Owner], sequence: Sequence[Owner], prefix: Prefix
    ) -> bool:
        """Will the leader's prefill soon supply more than this prefix? If so, mark where."""
        can_share = self.pool.rewindable or self.pool.max_states
        if not can_share or leader.salt != sequence.salt:
            return False
        common = common_length(leader.tokens, self._reusable(sequence)[:-1])
        common = outside_images(sequence.tokens, common)
        if common < prefix.length + WORTH_SHARING or common <= self.pool.length(
            self.running[leader]
        ):
            return False
        if not self.pool.rewindable:
            leader.marks.add(common)
        return True
