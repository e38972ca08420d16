"""Continuous batching: decoding sequences go first, and prefill takes what is left of a budget."""

from collections.abc import Mapping

from gateway.scheduling.budget import Budget, Limits
from gateway.scheduling.plan import Plan, Span
from gateway.scheduling.pool import KvPool, Prefix
from gateway.scheduling.queue import FairQueue
from gateway.scheduling.sequence import Phase, Sequence
from gateway.scheduling.tree import common_length, outside_images

HEADROOM = 16  # cells left for each running sequence, so that a newcomer is not preempted at once
WORTH_SHARING = 16  # tokens that justify waiting a step for another's prefill, or a saved state

Drafts = Mapping[Sequence, list[int]]


class Scheduler:
    """When the pool is full, cached prefixes go, then newcomers wait, then one is preempted.

    Whoever runs a plan then calls `commit` for each sequence that drew tokens from it.
    No sequence may grow past the pool's capacity, and the pool needs `parallel` slots or more.
    """

    def __init__(self, pool: KvPool, limits: Limits) -> None:
        self.pool = pool
        self.limits = limits
        self.waiting = FairQueue()
        self.running: dict[Sequence, int] = {}  # their slots, oldest first

    def add(self, sequence: Sequence) -> None:
        self.waiting.add(sequence)

    def in_phase(self, phase: Phase) -> list[Sequence]:
        return [sequence for sequence in self.running if sequence.phase is phase]

    def plan(self, drafts: Drafts) -> Plan:
        """`drafts` has guesses at decoding sequences' next tokens, to check in the same pass."""
        while self._free_cells() < 0:
            self._preempt(next(reversed(self.running)))
        limits, decoding = self.limits, self.in_phase(Phase.DECODE)
        step_size = limits.prefill_beside_streams if decoding else limits.prefill_alone
        self._admit(step_size)

        drafted = min(limits.drafted, self._free_cells())
        budget = Budget(tokens=limits.prefill_alone, drafted=drafted, scored=limits.scored)
        spans = self._plan_decode(decoding, drafts, budget)
        # Kernels work in tiles, so the size is for the whole step, if that leaves enough.
        taken = sum(len(span.tokens) for span in spans.values())
        budget.tokens = min(
            budget.tokens, step_size - taken if 2 * taken <= step_size else step_size
        )
        spans |= self._plan_prefill(budget)

        before = self.pool.take_edits()
        for sequence, span in spans.items():
            if self.pool.length(span.slot) in sequence.checkpoints:
                self.pool.save(span.slot)
        return Plan(before, spans, after=self.pool.take_edits())

    def commit(self, sequence: Sequence, drawn: list[int], forced: list[int]) -> None:
        """It goes on with these tokens. The cells of wrong guesses are freed."""
        sequence.tokens += drawn
        self.pool.rewind(self.running[sequence], len(sequence.tokens) - 1)
        sequence.tokens += forced
        sequence.phase = Phase.DECODE

    def finish(self, sequence: Sequence) -> None:
        """It has ended or was cancelled, in whichever phase. Its cells stay as a cached prefix."""
        self.waiting.discard(sequence)
        if sequence in self.running:
            self._release(sequence)
        sequence.phase = Phase.FINISHED

    def _plan_decode(
        self, decoding: list[Sequence], drafts: Drafts, budget: Budget
    ) -> dict[Sequence, Span]:
        spans = {}
        for sequence in decoding:  # more than one token is pending where a grammar forced them
            tokens = self._next_tokens(sequence, 1 + budget.tokens)
            caught_up = len(tokens) == self._pending(sequence)
            draft = drafts.get(sequence, [])[: budget.drafted] if caught_up else []
            budget.tokens -= len(tokens) - 1
            budget.drafted -= len(draft)
            spans[sequence] = self._extend(sequence, tokens + draft, caught_up + len(draft))
        return spans

    def _plan_prefill(self, budget: Budget) -> dict[Sequence, Span]:
        spans = {}
        for sequence in self.in_phase(Phase.PREFILL):
            scoring = sequence.unscored is not None
            most = min(budget.tokens, budget.scored) if scoring else budget.tokens
            if most:
                span = spans[sequence] = self._prefill(sequence, most)
                budget.tokens -= len(span.tokens)
                budget.scored -= span.outputs if scoring else 0
        return spans

    def _prefill(self, sequence: Sequence, most: int) -> Span:
        tokens = self._next_tokens(sequence, most)
        end = self._computed(sequence) + len(tokens)
        whole = end == len(sequence.tokens)
        outputs = int(whole)
        if sequence.unscored is not None:
            outputs = max(end - sequence.unscored, 0)
            sequence.unscored = None if whole else max(end, sequence.unscored)
        return self._extend(sequence, tokens, outputs)

    def _extend(self, sequence: Sequence, tokens: list[int], outputs: int) -> Span:
        self.pool.extend(self.running[sequence], tokens)
        return Span(self.running[sequence], tokens, outputs)

    def _next_tokens(self, sequence: Sequence, most: int) -> list[int]:
        start = self._computed(sequence)
        end = min([start + most, *(length for length in sequence.checkpoints if length > start)])
        return sequence.tokens[start:end]

    def _computed(self, sequence: Sequence) -> int:
        return self.pool.length(self.running[sequence])

    def _pending(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - self._computed(sequence)

    def _free_cells(self) -> int:
        """Those that are left once the running sequences have computed all that they have."""
        return self.pool.capacity - self.pool.pinned - sum(map(self._pending, self.running))

    def _release(self, sequence: Sequence) -> None:
        self.pool.release(self.running.pop(sequence), keep=self.limits.sharing)

    def _preempt(self, sequence: Sequence) -> None:
        self._release(sequence)
        sequence.phase = Phase.WAITING
        self.waiting.add(sequence, first=True)

    def _admit(self, step_size: int) -> None:
        while self.waiting and len(self.running) < self.limits.parallel:
            sequence = self.waiting.next(self.running)
            prefilling = self.in_phase(Phase.PREFILL)
            prefix = self.pool.longest_prefix(self._reusable(sequence), sequence.namespace)
            if any(self._waits_for(other, sequence, prefix) for other in prefilling):
                return
            needed = len(sequence.tokens) - prefix.length + self.pool.unpinned(prefix)
            busy = sum(map(self._pending, prefilling)) >= step_size
            if busy or needed + HEADROOM * len(self.running) > self._free_cells():
                return
            self._start(sequence, prefix)

    def _start(self, sequence: Sequence, prefix: Prefix) -> None:
        self.waiting.discard(sequence)
        self.running[sequence] = self.pool.claim(prefix)
        sequence.phase = Phase.PREFILL
        if not self.pool.max_states:
            sequence.checkpoints = set()
        elif prefix.matched >= prefix.length + WORTH_SHARING:
            sequence.checkpoints.add(prefix.matched)  # two prompts part here, so a third may too
        if sequence.cached_tokens is None:
            sequence.cached_tokens = prefix.length

    def _reusable(self, sequence: Sequence) -> list[int]:
        """Its tokens up to the first whose logits are wanted."""
        if not self.limits.sharing:
            return []
        end = sequence.unscored
        return sequence.tokens if end is None else sequence.tokens[: end + 1]

    def _waits_for(self, leader: Sequence, sequence: Sequence, prefix: Prefix) -> bool:
        """Will the leader's prefill soon supply more than this prefix? If so, note where."""
        can_share = self.pool.rewindable or self.pool.max_states
        if not can_share or leader.namespace != sequence.namespace:
            return False
        common = common_length(leader.tokens, self._reusable(sequence)[:-1])
        common = outside_images(sequence.tokens, common)
        if common < prefix.length + WORTH_SHARING or common <= self._computed(leader):
            return False
        if not self.pool.rewindable:
            leader.checkpoints.add(common)
        return True
