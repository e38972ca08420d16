"""The scheduler on a model of llama.cpp's pool."""

from itertools import count

from gateway.scheduling.budget import Limits
from gateway.scheduling.plan import Forget, Restore, Save, Share, Truncate
from gateway.scheduling.pool import KvPool
from gateway.scheduling.scheduler import Scheduler
from gateway.scheduling.sequence import Phase, Sequence


class ModelPool:
    """llama.cpp's pool. A slot has cells, and a recurrent state: the tokens that it sums up."""

    def __init__(self, slots, rewindable):
        self.rewindable = rewindable
        self.slots = [[] for _ in range(slots)]  # of (cell, token, namespace)
        self.states = [[] for _ in range(slots)]
        self.saved = {}
        self.cells = count()

    def tokens(self, slot):
        return [token for _, token, _ in self.slots[slot]]

    def edit(self, edit):
        match edit:
            case Truncate(slot, length):
                del self.slots[slot][length:]
                assert self.rewindable or not length or len(self.states[slot]) == length
                self.states[slot] = self.states[slot][:length]
            case Share(source, target, length):
                assert self.slots[target] == []
                self.slots[target] = self.slots[source][:length]
                self.states[target] = self.states[source]  # the latest, whatever the length
            case Save(slot, state):
                self.saved[state] = self.states[slot]
            case Restore(slot, state):
                self.states[slot] = self.saved[state]
            case Forget(state):
                del self.saved[state]

    def forward(self, span, namespace):
        assert self.rewindable or self.states[span.slot] == self.tokens(span.slot)
        self.slots[span.slot] += [(next(self.cells), token, namespace) for token in span.tokens]
        self.states[span.slot] = self.states[span.slot] + span.tokens
        assert {each for _, _, each in self.slots[span.slot]} == {namespace}


class Simulation:
    """Runs plans on the model of the pool, and checks each."""

    def __init__(self, cells=1000, parallel=8, spare=8, budget=64, states=None, shortcuts=False):
        rewindable = states is None
        self.pool = KvPool(cells, parallel + spare, rewindable=rewindable, states=states or 0)
        self.limits = Limits(parallel, 2 * budget, budget, drafted=5 * rewindable)
        self.scheduler = Scheduler(self.pool, self.limits)
        self.model = ModelPool(parallel + spare, rewindable)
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
        plan, model, limits = self.scheduler.plan(self.drafts), self.model, self.limits
        for edit in plan.before:
            model.edit(edit)
        for sequence, span in plan.spans.items():
            assert span.tokens
            model.forward(span, sequence.namespace)
        for edit in plan.after:
            model.edit(edit)
        size = sum(len(span.tokens) for span in plan.spans.values())
        self.computed += size
        assert 0 < size <= limits.prefill_alone + limits.parallel + limits.drafted
        assert sum(span.outputs for span in plan.spans.values()) <= limits.parallel + limits.drafted
        assert len({span.slot for span in plan.spans.values()}) == len(plan.spans)
        assert len({cell for slot in model.slots for cell in slot}) == self.pool.used
        assert self.pool.pinned <= self.pool.used <= self.pool.capacity
        assert len(model.saved) <= self.pool.max_states
        for sequence, span in plan.spans.items():
            if span.outputs:
                self._answer(sequence, span)
        for sequence in [*self.ends][-20:]:
            running = sequence.phase in (Phase.PREFILL, Phase.DECODE)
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
