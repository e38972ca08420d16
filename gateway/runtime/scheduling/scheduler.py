"""Continuous batching: decoding sequences go first, and prompts share what is left."""

from collections.abc import Mapping
from dataclasses import dataclass

from gateway.fairness.shares import FairShares
from gateway.runtime.kv.cache import WORTH_SHARING, KvCache, Match
from gateway.runtime.kv.radix_tree import common_length, outside_images
from gateway.runtime.runner import Span
from gateway.runtime.scheduling.limits import StepLimits
from gateway.runtime.scheduling.preemption import Capacity, heaviest, victim_for
from gateway.runtime.scheduling.queue import WaitingQueue
from gateway.runtime.sequence import Phase, Sequence

HEADROOM = 16  # cells left for each running sequence, so that a newcomer is not preempted at once
MOST_CONSIDERED = 32  # waiting sequences in one step, since each costs a search of the cache

Drafts = Mapping[Sequence, list[int]]
Batch = dict[Sequence, Span]


@dataclass(slots=True)
class _Room:
    """What is left of one step. Decode spends from it first, and prefill takes the rest.

    A decoding sequence's own next token is free, so that no stream ever waits for a step.
    """

    tokens: int
    """For prompts, and for the tokens that a grammar forced."""
    draft_tokens: int
    scored_tokens: int


class Scheduler:
    """When the pool is full, cached prefixes go, then newcomers wait, then one is preempted.

    A step is `plan`, a forward pass, `after_pass`, and `commit` for each sequence that drew tokens.
    No sequence may outgrow the cache, which needs `max_num_seqs` slots or more.
    """

    def __init__(self, cache: KvCache, limits: StepLimits) -> None:
        self.limits = limits
        self.running: list[Sequence] = []  # oldest first
        self._cache = cache
        self._capacity = Capacity(limits.max_num_seqs, cache.capacity)
        self._queue = WaitingQueue()
        self._followers: dict[Sequence, tuple[Sequence, Phase, int]] = {}
        """Sequences set aside until their leader leaves a phase or reaches a length."""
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

    def plan(self, drafts: Drafts, *, background: bool = False) -> Batch:
        """Choose the tokens of the next forward pass, and take cells for them.

        `drafts` has guesses at decoding sequences' next tokens, to check in the same pass.
        A `background` step is short, since a request may come at any moment.
        """
        self._admit()
        if restored := self._cache.restore():
            self._end_restores(restored)
            self._admit()
        limits, decoding = self.limits, self.in_phase(Phase.DECODE)
        draft_tokens = min(limits.max_draft_tokens, self._free_cells())
        if limits.max_uniform_draft:
            drafts = self._uniform(drafts, draft_tokens)
        room = _Room(limits.max_num_batched_tokens, draft_tokens, limits.max_scored_tokens)
        batch = self._plan_decode(decoding, drafts, room)
        if decoding:
            # Kernels work in tiles, so the size is for the whole pass, if that leaves enough.
            size, taken = limits.max_tokens_beside_decode, _size(batch)
            room.tokens = min(room.tokens, size - taken if 2 * taken <= size else size)
        if background:
            room.tokens = max(1, limits.max_tokens_beside_decode // 4)
        return batch | self._plan_prefill(room)

    def after_pass(self, batch: Batch) -> None:
        """Let the cache save what the pass computed."""
        self._cache.save_checkpoints(batch)
        gives_first_token = any(
            span.outputs and sequence.phase is Phase.PREFILL for sequence, span in batch.items()
        )
        if not gives_first_token:
            self.spill_ahead()
        if not batch:
            self._cache.await_restore()

    def spill_ahead(self) -> int:
        """Copy cells to the tiers at twice the pace of prefill, and count them.

        At that pace, half a pool is copied before its last quarter fills.
        """
        return self._cache.spill_ahead(2 * self.limits.max_tokens_beside_decode)

    def commit(self, sequence: Sequence, drawn: list[int], forced: list[int]) -> None:
        """Append tokens to the sequence, and free the cells of its wrong guesses."""
        sequence.tokens += drawn
        self._cache.rewind(sequence, len(sequence.tokens) - 1)
        sequence.tokens += forced
        self._set_phase(sequence, Phase.DECODE)

    def finish(self, sequence: Sequence) -> None:
        """End a sequence in any phase. Its cells stay as a cached prefix."""
        self._queue.discard(sequence)
        self._followers.pop(sequence, None)
        if sequence in self.running:
            self.running.remove(sequence)
            self._cache.release(sequence)
        self._set_phase(sequence, Phase.FINISHED)

    def _admit(self) -> None:
        """Start waiting sequences in queue order. One that does not fit holds up the rest.

        Otherwise small ones would starve a large one.
        """
        while self._free_cells() < 0:
            self._preempt(heaviest(self.running, self._capacity))
        self._requeue_followers()
        for _ in range(MOST_CONSIDERED):
            if not (self._queue and self._try_to_start(self._queue.next(self.running))):
                return

    def _end_restores(self, restored: Mapping[Sequence, bool]) -> None:
        for sequence, is_whole in restored.items():
            if is_whole:
                self._begin_prefill(sequence)
            else:
                self._requeue(sequence)

    def _uniform(self, drafts: Drafts, most: int) -> Drafts:
        """Cut the drafts to one length. There are none unless all spans can be equal."""
        running = self.running
        if not running or any(s.phase is not Phase.DECODE or self._pending(s) > 1 for s in running):
            return {}
        shortest = min(len(drafts.get(sequence, [])) for sequence in running)
        length = min(self.limits.max_uniform_draft, most // len(running), shortest)
        return {sequence: drafts.get(sequence, [])[:length] for sequence in running}

    def _set_phase(self, sequence: Sequence, phase: Phase) -> None:
        if sequence.phase is Phase.PREFILL:
            self._prefill_shares.leave(sequence.owner)
        if phase is Phase.PREFILL:
            self._prefill_shares.join(sequence.owner)
        sequence.phase = phase

    def _plan_decode(self, decoding: list[Sequence], drafts: Drafts, room: _Room) -> Batch:
        spans = {}
        for sequence in decoding:  # more than one token is pending where a grammar forced them
            tokens = self._cache.next_tokens(sequence, 1 + room.tokens)
            caught_up = len(tokens) == self._pending(sequence)
            draft = drafts.get(sequence, [])[: room.draft_tokens] if caught_up else []
            room.tokens -= len(tokens) - 1
            room.draft_tokens -= len(draft)
            spans[sequence] = self._cache.extend(sequence, tokens + draft, caught_up + len(draft))
        return spans

    def _plan_prefill(self, room: _Room) -> Batch:
        spans: Batch = {}
        unplanned = self.in_phase(Phase.PREFILL)
        answers = False
        while unplanned and room.tokens:
            sequence = self._next_to_prefill(unplanned)
            unplanned.remove(sequence)
            scoring = sequence.unscored is not None
            most = min(room.tokens, room.scored_tokens) if scoring else room.tokens
            if answers and self._pending(sequence) > most:  # a first token waits for this step
                most = min(most, self.limits.max_tokens_beside_decode - _size(spans))
            if most > 0:
                span = spans[sequence] = self._prefill(sequence, most)
                self._prefill_shares.charge(sequence.owner, len(span.tokens))
                room.tokens -= len(span.tokens)
                room.scored_tokens -= span.outputs if scoring else 0
                answers |= not self._pending(sequence)
        return spans

    def _next_to_prefill(self, candidates: list[Sequence]) -> Sequence:
        owner = self._prefill_shares.next(
            lambda start: any(each.owner[: len(start)] == start for each in candidates)
        )
        return next(each for each in candidates if each.owner == owner)

    def _prefill(self, sequence: Sequence, most: int) -> Span:
        tokens = self._cache.next_tokens(sequence, most)
        end = self._cache.length(sequence) + len(tokens)
        whole = end == len(sequence.tokens)
        outputs = int(whole)
        if sequence.unscored is not None:
            outputs = max(end - sequence.unscored, 0)
            sequence.unscored = None if whole else max(end, sequence.unscored)
        return self._cache.extend(sequence, tokens, outputs)

    def _pending(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - self._cache.length(sequence)

    def _free_cells(self) -> int:
        """Count the cells that are left once the running sequences have computed all they have."""
        return self._cache.capacity - self._cache.in_use - sum(map(self._pending, self.running))

    def _preempt(self, sequence: Sequence) -> None:
        self._cache.release(sequence, will_return=True)
        self._requeue(sequence)

    def _requeue(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        self._set_phase(sequence, Phase.WAITING)
        self._queue.add(sequence, first=True)

    def _try_to_start(self, sequence: Sequence) -> bool:
        """Start the sequence, or set it to follow another. False means that it stays queued."""
        while True:
            if len(self.running) < self.limits.max_num_seqs:
                shareable = _reusable(sequence)[: self._cache.shareable(sequence) + 1]
                match = self._cache.match(shareable, sequence.namespace)
                if self._follow(sequence, match):
                    return True
                needed = self._cache.cells_needed(sequence, match)
                if needed + HEADROOM * len(self.running) <= self._free_cells():
                    self._start(sequence, match)
                    return True
            if not (victim := victim_for(sequence, self.running, self._capacity)):
                return False
            self._preempt(victim)

    def _start(self, sequence: Sequence, match: Match) -> None:
        self._queue.discard(sequence)
        self._cache.acquire(sequence, match)
        self.running.append(sequence)
        sequence.admitted_at = len(sequence.tokens)
        if match.pieces:
            self._set_phase(sequence, Phase.RESTORE)
        else:
            self._begin_prefill(sequence)

    def _begin_prefill(self, sequence: Sequence) -> None:
        self._set_phase(sequence, Phase.PREFILL)
        if sequence.cached_tokens is None:
            sequence.cached_tokens = self._cache.length(sequence)

    def _follow(self, sequence: Sequence, match: Match) -> bool:
        """Set the sequence aside, if another will soon bring more of its prefix into the pool."""
        for leader in self.running:
            if leader.phase is Phase.DECODE or leader.namespace != sequence.namespace:
                continue
            common = common_length(leader.tokens, _reusable(sequence)[:-1])
            if sequence.boundaries and leader.origin.person != sequence.origin.person:
                common = sequence.boundaries.shareable(common)
            common = outside_images(sequence.tokens, common)
            # To share cells is worth the wait for a restore, but not that for a prefill.
            own = match.shared.length if leader.phase is Phase.RESTORE else match.length
            is_coming = common >= own + WORTH_SHARING and common > self._cache.length(leader)
            if is_coming and self._cache.share_later(leader, common):
                self._queue.discard(sequence)
                self._followers[sequence] = leader, leader.phase, common
                return True
        return False

    def _requeue_followers(self) -> None:
        for sequence, (leader, phase, length) in reversed(list(self._followers.items())):
            if leader.phase is not phase or self._cache.length(leader) >= length:
                del self._followers[sequence]
                self._queue.add(sequence, first=True)


def _reusable(sequence: Sequence) -> list[int]:
    """Return the sequence's tokens up to the first whose logits are wanted."""
    end = sequence.unscored
    return sequence.tokens if end is None else sequence.tokens[: end + 1]


def _size(spans: Batch) -> int:
    return sum(len(span.tokens) for span in spans.values())
