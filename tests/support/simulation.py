"""The scheduler on a model of llama.cpp's pool."""

import json
from itertools import count

from gateway.config.cache import CacheLimits
from gateway.runtime.kv.cache import KvCache
from gateway.runtime.kv.stores import Cacheable, stores_for
from gateway.runtime.kv.tier import BlockSizes
from gateway.runtime.runner import Rewind, Share, Truncate
from gateway.runtime.scheduling.limits import StepLimits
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
        self.model = ModelPool(parallel + spare, not hybrid)
        self.cache = KvCache(self.model, cells, parallel + spare, recurrent=hybrid)
        self.limits = StepLimits(parallel, 2 * budget, budget, 5, max_uniform_draft=2 * hybrid)
        self.scheduler = Scheduler(self.cache, self.limits)
        self.set_limits(CacheLimits(memory, disk))
        self.shortcuts = shortcuts
        self.computed = 0
        self.finished = []
        self.ends, self.drafts = {}, {}

    def set_limits(self, limits):
        self.cache.stores = stores_for(limits, Cacheable("model", SIZES), self.cache.stores)

    def add(self, prompt, answer_length=1, **fields):
        sequence = Sequence(list(prompt), **fields)
        self.ends[sequence] = len(prompt) + answer_length
        self.scheduler.add(sequence)
        return sequence

    def step(self):
        plan, model, limits = self.scheduler.plan(self.drafts), self.model, self.limits
        model.begin_pass(plan.values(), limits.max_uniform_draft)
        for sequence, span in plan.items():
            assert span.tokens
            model.forward(span, sequence.namespace)
        self.scheduler.after_pass(plan)
        assert plan or self.scheduler.in_phase(Phase.RESTORE)
        size = sum(len(span.tokens) for span in plan.values())
        self.computed += size
        assert size <= limits.max_num_batched_tokens + limits.max_num_seqs + limits.max_draft_tokens
        assert (
            sum(span.outputs for span in plan.values())
            <= limits.max_num_seqs + limits.max_draft_tokens
        )
        assert len({span.slot for span in plan.values()}) == len(plan)
        cache = self.cache
        assert len({cell for slot in model.slots for cell in slot}) == cache.in_use + cache.cached
        assert 0 <= cache.cached <= cache.capacity - cache.in_use
        assert all(store.tier.used <= store.tier.capacity for store in cache.stores)
        for sequence, span in plan.items():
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
