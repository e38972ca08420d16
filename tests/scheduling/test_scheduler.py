from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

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
        for sequence in self.ends:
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


PARTS = st.sampled_from([[0], [1], [0] * 17, [1, 0] * 9, [2, *[-1] * 15, 3]])
ARRIVALS = st.tuples(
    st.lists(PARTS, min_size=1, max_size=4),
    st.integers(1, 30),
    st.integers(0, 8),
    st.integers(0, 9),
    st.sampled_from(["", "", "", "other"]),
)


@settings(max_examples=600)
@given(
    st.builds(
        Simulation,
        cells=st.integers(102, 300),
        parallel=st.integers(1, 5),
        spare=st.integers(0, 4),
        budget=st.integers(1, 40),
        states=st.none() | st.integers(0, 4),
        shortcuts=st.booleans(),
    ),
    st.lists(ARRIVALS, max_size=15),
)
def test_every_sequence_ends_and_sees_exactly_its_own_tokens(simulation, arrivals):
    expected = []
    for parts, answer_length, steps, cancel, namespace in arrivals:
        prompt = [token for part in parts for token in part]
        checkpoints = {len(parts[0]), len(prompt) - len(parts[-1])} - {0}
        expected.append(
            simulation.add(
                prompt,
                answer_length,
                caller=namespace,
                namespace=namespace,
                checkpoints=checkpoints,
            )
        )
        simulation.run(steps)
        if cancel < len(expected) - 3 and expected[cancel] not in simulation.finished:
            simulation.scheduler.finish(expected.pop(cancel))
    simulation.run()
    assert set(simulation.finished) == set(expected)
    assert all(sequence.phase is Phase.FINISHED for sequence in simulation.ends)
    assert simulation.pool.pinned == 0


def test_a_long_prompt_never_stalls_a_stream():
    simulation = Simulation()
    simulation.add([1], answer_length=100)
    simulation.step()
    simulation.add(range(2, 600))
    for _ in range(9):
        spans = simulation.step().spans.values()
        assert [(len(span.tokens), span.outputs) for span in spans] == [(1, 1), (63, 0)]


@given(st.sampled_from([None, 1]))
def test_requests_that_arrive_together_prefill_their_prefix_once(states):
    simulation = Simulation(states=states)
    sequences = [simulation.add([*range(300), 1000 + index]) for index in range(8)]
    simulation.run()
    assert simulation.computed == 308
    assert [sequence.cached_tokens for sequence in sequences] == [0] + [300] * 7


def test_the_least_recently_used_prefix_goes_first():
    simulation = Simulation(cells=100)
    for first in (1, 2, 3):
        simulation.add([first] * 40)
        simulation.run()
    kept, lost = simulation.add([2] * 41), simulation.add([1] * 41)
    simulation.run()
    assert kept.cached_tokens == 40
    assert lost.cached_tokens < 40


def test_one_callers_flood_does_not_starve_another():
    simulation = Simulation(parallel=2)
    for index in range(50):
        simulation.add([index], answer_length=5, caller="flood")
    simulation.step()
    other = simulation.add([99], answer_length=5, caller="other")
    simulation.run()
    assert simulation.finished.index(other) <= 3


def test_the_worked_step_of_the_manual():
    scheduler = Scheduler(KvPool(16_384, 32, rewindable=True), Limits(8, 256, 64, drafted=63))
    system = list(range(100))
    ann, bo, cy = (Sequence(system + [999 - n] * size) for n, size in enumerate([20, 30, 200]))
    scheduler.add(ann)
    scheduler.add(bo)
    scheduler.plan({})
    scheduler.commit(ann, [1], forced=[])
    scheduler.plan({})
    scheduler.commit(ann, [2], forced=[])
    scheduler.commit(bo, [1], forced=[2, 3, 4, 5, 6])
    scheduler.add(cy)
    assert scheduler.pool.used == 151

    plan = scheduler.plan({ann: [3, 4, 5]})
    assert plan.before == [Share(source=0, target=2, length=100)]
    assert [(len(s.tokens), s.outputs) for s in plan.spans.values()] == [(4, 4), (6, 1), (54, 0)]
    scheduler.commit(ann, [3, 4, 9], forced=[])
    assert scheduler.pool.take_edits() == [Truncate(slot=0, length=124)]
    assert scheduler.pool.used == 214
