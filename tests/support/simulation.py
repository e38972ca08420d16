"""The scheduler on a model of llama.cpp's pool."""

import json
from itertools import count

from gateway.config.cache import CacheLimits
from gateway.runtime.kv.copier import Cacheable, Copier
from gateway.runtime.kv.pool import KvPool
from gateway.runtime.kv.tier import BlockSizes
from gateway.runtime.plan import Rewind, Share, Truncate
from gateway.runtime.scheduling.limits import Limits
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.runtime.sequence import Phase, Sequence

SIZES = BlockSizes(cell=100, state=2000)
PLENTY = 10**8


class ModelPool:
    """llama.cpp's pool. A slot has cells, and a recurrent state: the tokens that it sums up."""

    def __init__(self, slots, rewindable):
        self.rewindable = rewindable
        self.slots = [[] for _ in range(slots)]  # of (cell, token, all that it was computed from)
        self.states = [[] for _ in range(slots)]
        self.cells = count()
        self.snapshots = {}
        """For each slot, how many tokens its recurrent state can be rewound, once."""
        self.saved = self.loaded = 0
        self.refuses = lambda: False

    def tokens(self, slot):
        return [token for _, token, _ in self.slots[slot]]

    def edit(self, edit):
        match edit:
            case Truncate(slot, length):
                del self.slots[slot][length:]
                self.states[slot] = []
            case Rewind(slot, length):
                surplus = len(self.slots[slot]) - length
                assert self.rewindable or 0 < surplus <= self.snapshots.pop(slot)
                del self.slots[slot][length:]
                self.states[slot] = self.states[slot][:length]
            case Share(source, target, length):
                assert self.slots[target] == []
                self.slots[target] = self.slots[source][:length]
                self.states[target] = self.states[source]  # the latest, whatever the length

    def save(self, slot, block):
        assert self.tokens(slot)[block.start : block.end] == block.tokens
        self.saved += len(block.tokens)
        origins = [origin for _, _, origin in self.slots[slot][block.start : block.end]]
        return memoryview(json.dumps(origins or self.states[slot]).encode())

    def load(self, slot, piece, data):
        assert len(self.slots[slot]) == piece.start
        if self.refuses():
            return False
        saved = json.loads(bytes(data))
        self.states[slot] = [] if piece.tokens else saved
        for token, origin in zip(
            piece.tokens, saved[piece.start - piece.block.start :], strict=False
        ):
            self.slots[slot].append((next(self.cells), token, origin))
        self.loaded += len(piece.tokens)
        return True

    def begin_pass(self, spans, depth):
        """Snapshots last only through a batch that llama.cpp does not split."""
        sizes = {len(span.tokens) for span in spans}
        kept = len(sizes) == 1 and max(sizes) <= depth + 1
        self.snapshots = {span.slot: len(span.tokens) - 1 for span in spans if kept}

    def forward(self, span, namespace):
        cells = self.slots[span.slot]
        assert self.rewindable or self.states[span.slot] == self.tokens(span.slot)
        origin = hash(namespace)
        for _, token, computed_from in cells:
            origin = hash((origin, token))
            assert computed_from == origin
        for token in span.tokens:
            origin = hash((origin, token))
            cells.append((next(self.cells), token, origin))
        self.states[span.slot] = self.states[span.slot] + span.tokens


class Simulation:
    """Runs plans on the model of the pool, and checks each."""

    def __init__(
        self,
        cells=1000,
        parallel=8,
        spare=8,
        budget=64,
        hybrid=False,
        memory=0,
        disk=None,
        shortcuts=False,
    ):
        self.pool = KvPool(cells, parallel + spare, rewindable=not hybrid)
        self.limits = Limits(parallel, 2 * budget, budget, drafted=5, lockstep=2 * hybrid)
        self.scheduler = Scheduler(self.pool, self.limits)
        self.model = ModelPool(parallel + spare, not hybrid)
        self.copier = Copier(self.model, self.scheduler)
        self.copier.set_limits(CacheLimits(memory, disk), Cacheable("model", SIZES))
        self.shortcuts = shortcuts
        self.computed = 0
        self.finished = []
        self.ends, self.drafts = {}, {}

    def add(self, prompt, answer_length=1, **fields):
        sequence = Sequence(list(prompt), **fields)
        self.ends[sequence] = len(prompt) + answer_length
        self.scheduler.add(sequence)
        return sequence

    def step(self):
        self.copier.restore()
        plan, model, limits = self.scheduler.plan(self.drafts), self.model, self.limits
        self.copier.apply(plan.before)
        model.begin_pass(plan.spans.values(), limits.lockstep)
        for sequence, span in plan.spans.items():
            assert span.tokens
            model.forward(span, sequence.namespace)
        self.copier.apply(plan.after)
        if not plan.spans:
            assert self.scheduler.restoring
            self.copier.await_disk()
        size = sum(len(span.tokens) for span in plan.spans.values())
        self.computed += size
        assert size <= limits.prefill_alone + limits.parallel + limits.drafted
        assert sum(span.outputs for span in plan.spans.values()) <= limits.parallel + limits.drafted
        assert len({span.slot for span in plan.spans.values()}) == len(plan.spans)
        assert len({cell for slot in model.slots for cell in slot}) == self.pool.used
        assert self.pool.pinned <= self.pool.used <= self.pool.capacity
        assert all(tier.used <= tier.capacity for tier in self.scheduler.cache.tiers)
        for sequence, span in plan.spans.items():
            if span.outputs:
                self._answer(sequence, span)
        for sequence in [*self.ends][-20:]:
            running = sequence.phase in (Phase.RESTORE, Phase.PREFILL, Phase.DECODE)
            assert running == (sequence in self.scheduler.running)
        return plan

    def _answer(self, sequence, span):
        length, end = len(sequence.tokens), self.ends[sequence]
        checked = self.drafts.pop(sequence, [])[: span.outputs - 1]
        assert self.model.tokens(span.slot) == sequence.tokens + checked
        drawn, forced = [], []
        for guess in [*checked, None]:
            drawn.append((length + len(drawn)) % 2)
            if drawn[-1] != guess:
                break
        length += len(drawn)
        if self.shortcuts and length % 7 == 0:
            forced = [1] * min(9, end - length)
        self.scheduler.commit(sequence, drawn, forced)
        if len(sequence.tokens) == end:
            self.scheduler.finish(sequence)
            self.finished.append(sequence)
        elif self.shortcuts:
            self.drafts[sequence] = [0, 1, 1][: end - len(sequence.tokens) - 1]

    def run(self, steps=10_000):
        while steps and (self.scheduler.running or self.scheduler.waiting):
            self.step()
            steps -= 1
