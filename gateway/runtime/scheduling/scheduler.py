"""Continuous batching: decoding sequences go first, and prompts take turns at what is left."""

from collections import deque
from collections.abc import Mapping

from gateway.fairness.shares import FairShares
from gateway.runtime.kv.cache import PrefixCache, Reuse
from gateway.runtime.kv.pool import KvPool
from gateway.runtime.kv.radix_tree import common_length, outside_images
from gateway.runtime.kv.tier import Piece
from gateway.runtime.plan import Plan, Span
from gateway.runtime.scheduling.limits import Budget, Limits
from gateway.runtime.scheduling.lockstep import in_lockstep
from gateway.runtime.scheduling.preemption import Capacity, heaviest, victim_for
from gateway.runtime.scheduling.queue import WaitingQueue
from gateway.runtime.sequence import Phase, Sequence

HEADROOM = 16  # cells left for each running sequence, so that a newcomer is not preempted at once
WORTH_SHARING = 16  # tokens that justify waiting for another's prefill, or a saved state
MOST_CONSIDERED = 32  # waiting sequences in one step, since each costs a search of the cache

Drafts = Mapping[Sequence, list[int]]


class Scheduler:
    """When the pool is full, cached prefixes go, then newcomers wait, then one is preempted.

    Whoever runs a plan then calls `commit` for each sequence that drew tokens from it.
    Between plans it loads the pieces in `restoring`, each between `make_room` and `restored`.
    No sequence may grow past the pool's capacity, and the pool needs `parallel` slots or more.
    """

    def __init__(self, pool: KvPool, limits: Limits) -> None:
        self.pool = pool
        self.cache = PrefixCache(pool)
        self.limits = limits
        self.running: dict[Sequence, int] = {}  # their slots, oldest first
        self.restoring: dict[Sequence, deque[Piece]] = {}  # what each has yet to load
        self._capacity = Capacity(limits.parallel, pool.capacity)
        self._queue = WaitingQueue()
        self._followers: dict[Sequence, tuple[Sequence, Phase, int]] = {}
        """Those that wait outside the queue, until a leader leaves a phase or reaches a length."""
        self._prefill_shares = FairShares()

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._followers)

    def add(self, sequence: Sequence) -> None:
        self._queue.add(sequence)

    def in_phase(self, phase: Phase) -> list[Sequence]:
        return [sequence for sequence in self.running if sequence.phase is phase]

    def is_computed(self, sequence: Sequence) -> bool:
        return sequence in self.running and not self._pending(sequence)

    def admit(self) -> None:
        """One that does not fit holds up the rest, or small ones would starve a large one."""
        while self._free_cells() < 0:
            self._preempt(heaviest(self.running, self._capacity))
        self._requeue_followers()
        for _ in range(MOST_CONSIDERED if self._queue else 0):
            sequence = self._queue.next(self.running)
            if not self._try_to_start(sequence) or not self._queue:
                return

    def make_room(self, sequence: Sequence) -> None:
        """Take the cells for its next piece."""
        if tokens := self.restoring[sequence][0].tokens:
            self.cache.spill_ahead({}, most=2 * len(tokens))  # as beside a prefill
            self.pool.extend(self.running[sequence], tokens)

    def restored(self, sequence: Sequence, *, loaded: bool) -> None:
        """If its next piece did not load, it starts again, from whatever else is cached."""
        piece = self.restoring[sequence].popleft()
        if not loaded:
            self.cache.lose(piece.block)
            self._preempt(sequence, keep=False)
        elif not self.restoring[sequence]:
            self._begin_prefill(sequence)

    def plan(self, drafts: Drafts, *, background: bool = False) -> Plan:
        """`drafts` has guesses at decoding sequences' next tokens, to check in the same pass.

        A `background` step is short, since a request may come at any moment.
        """
        self.admit()
        limits, decoding = self.limits, self.in_phase(Phase.DECODE)
        drafted = min(limits.drafted, self._free_cells())
        if not self.pool.rewindable:
            pending = {sequence: self._pending(sequence) for sequence in self.running}
            drafts = in_lockstep(drafts, pending, limits.lockstep, drafted)
        budget = Budget(tokens=limits.prefill_alone, drafted=drafted, scored=limits.scored)
        decodes = self._plan_decode(decoding, drafts, budget)
        if decoding:
            # Kernels work in tiles, so the size is for the whole pass, if that leaves enough.
            size, taken = limits.prefill_beside_streams, _size(decodes)
            budget.tokens = min(budget.tokens, size - taken if 2 * taken <= size else size)
        if background:
            budget.tokens = max(1, limits.prefill_beside_streams // 4)
        prefills = self._plan_prefill(budget)
        spans = decodes | prefills

        before = self.pool.take_edits()
        for sequence, span in spans.items():
            if self.pool.length(span.slot) in sequence.checkpoints:
                self.cache.checkpoint(span.slot)
        if not any(span.outputs for span in prefills.values()):  # a first token never waits
            self.spill_ahead()
        return Plan(before, spans, after=self.pool.take_edits())

    def spill_ahead(self) -> None:
        """At twice the pace of prefill, half a pool is copied before its last quarter fills."""
        if self.cache.tiers:
            lengths = {  # without drafts
                slot: min(self.pool.length(slot), len(sequence.tokens))
                for sequence, slot in self.running.items()
                if sequence.phase is not Phase.RESTORE
            }
            self.cache.spill_ahead(lengths, most=2 * self.limits.prefill_beside_streams)

    def commit(self, sequence: Sequence, drawn: list[int], forced: list[int]) -> None:
        """It goes on with these tokens. The cells of wrong guesses are freed."""
        sequence.tokens += drawn
        self.pool.rewind(self.running[sequence], len(sequence.tokens) - 1)
        sequence.tokens += forced
        self._set_phase(sequence, Phase.DECODE)

    def finish(self, sequence: Sequence) -> None:
        """It has ended or was cancelled, in whichever phase. Its cells stay as a cached prefix."""
        self._queue.discard(sequence)
        self._followers.pop(sequence, None)
        if sequence in self.running:
            self._release(sequence)
        self._set_phase(sequence, Phase.FINISHED)

    def _set_phase(self, sequence: Sequence, phase: Phase) -> None:
        if sequence.phase is Phase.PREFILL:
            self._prefill_shares.leave(sequence.owner)
        if sequence.phase is Phase.RESTORE:
            del self.restoring[sequence]
        if phase is Phase.PREFILL:
            self._prefill_shares.join(sequence.owner)
        sequence.phase = phase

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
        spans: dict[Sequence, Span] = {}
        unplanned = self.in_phase(Phase.PREFILL)
        answers = False
        while unplanned and budget.tokens:
            sequence = self._next_to_prefill(unplanned)
            unplanned.remove(sequence)
            scoring = sequence.unscored is not None
            most = min(budget.tokens, budget.scored) if scoring else budget.tokens
            if answers and self._pending(sequence) > most:  # a first token waits for this step
                most = min(most, self.limits.prefill_beside_streams - _size(spans))
            if most > 0:
                span = spans[sequence] = self._prefill(sequence, most)
                self._prefill_shares.charge(sequence.owner, len(span.tokens))
                budget.tokens -= len(span.tokens)
                budget.scored -= span.outputs if scoring else 0
                answers |= not self._pending(sequence)
        return spans

    def _next_to_prefill(self, candidates: list[Sequence]) -> Sequence:
        owner = self._prefill_shares.next(
            lambda start: any(each.owner[: len(start)] == start for each in candidates)
        )
        return next(each for each in candidates if each.owner == owner)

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

    def _release(self, sequence: Sequence, *, keep: bool = True) -> None:
        resumable = self.pool.rewindable or sequence.phase is not Phase.RESTORE
        keep = keep and resumable and self.limits.sharing
        self.pool.release(self.running.pop(sequence), keep=keep)

    def _preempt(self, sequence: Sequence, *, keep: bool = True) -> None:
        if self.cache.saves_states and sequence.phase is not Phase.RESTORE:
            self.cache.checkpoint(self.running[sequence])
        self._release(sequence, keep=keep)
        self._set_phase(sequence, Phase.WAITING)
        self._queue.add(sequence, first=True)

    def _try_to_start(self, sequence: Sequence) -> bool:
        """False if it stays at the head of the queue."""
        while True:
            if len(self.running) < self.limits.parallel:
                reuse = self.cache.find(self._reusable(sequence), sequence.namespace)
                if self._follow(sequence, reuse):
                    return True
                shared = reuse.shared
                needed = len(sequence.tokens) - shared.length + self.pool.unpinned(shared)
                if needed + HEADROOM * len(self.running) <= self._free_cells():
                    self._start(sequence, reuse)
                    return True
            if not (victim := victim_for(sequence, self.running, self._capacity)):
                return False
            self._preempt(victim)

    def _start(self, sequence: Sequence, reuse: Reuse) -> None:
        self._queue.discard(sequence)
        self.running[sequence] = self.cache.claim(reuse, sequence.origin)
        sequence.turn_began = len(sequence.tokens)
        if not self.cache.saves_states:
            sequence.checkpoints = set()
        elif reuse.matched >= reuse.length + WORTH_SHARING:
            sequence.checkpoints.add(reuse.matched)  # two prompts part here, so a third may too
        if reuse.pieces:
            self._set_phase(sequence, Phase.RESTORE)
            self.restoring[sequence] = deque(reuse.pieces)
        else:
            self._begin_prefill(sequence)

    def _begin_prefill(self, sequence: Sequence) -> None:
        self._set_phase(sequence, Phase.PREFILL)
        if sequence.cached_tokens is None:
            sequence.cached_tokens = self._computed(sequence)

    def _reusable(self, sequence: Sequence) -> list[int]:
        """Its tokens up to the first whose logits are wanted."""
        if not self.limits.sharing:
            return []
        end = sequence.unscored
        return sequence.tokens if end is None else sequence.tokens[: end + 1]

    def _follow(self, sequence: Sequence, reuse: Reuse) -> bool:
        """Have it wait aside, if another will soon bring more of its prefix into the pool."""
        if not (self.pool.rewindable or self.cache.saves_states):
            return False
        for leader in self.running:
            if leader.phase is Phase.DECODE or leader.namespace != sequence.namespace:
                continue
            common = common_length(leader.tokens, self._reusable(sequence)[:-1])
            common = outside_images(sequence.tokens, common)
            # To share cells is worth the wait for a restore, but not that for a prefill.
            own = reuse.shared.length if leader.phase is Phase.RESTORE else reuse.length
            if common >= own + WORTH_SHARING and common > self._computed(leader):
                if not self.pool.rewindable:
                    leader.checkpoints.add(common)
                self._queue.discard(sequence)
                self._followers[sequence] = leader, leader.phase, common
                return True
        return False

    def _requeue_followers(self) -> None:
        for sequence, (leader, phase, length) in reversed(list(self._followers.items())):
            if leader.phase is not phase or self._computed(leader) >= length:
                del self._followers[sequence]
                self._queue.add(sequence, first=True)


def _size(spans: dict[Sequence, Span]) -> int:
    return sum(len(span.tokens) for span in spans.values())
