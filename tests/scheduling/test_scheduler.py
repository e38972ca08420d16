from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.scheduling.plan import Sequence, Share, Truncate
from gateway.scheduling.pool import KvPool
from gateway.scheduling.scheduler import Limits, Scheduler


class Simulation:
    """Runs plans on a model of llama.cpp's pool, and checks each of them."""

    def __init__(self, cells=1000, parallel=8, spare_slots=8, budget=64, rewindable=True):
        self.pool = KvPool(cells, parallel + spare_slots, rewindable=rewindable)
        self.limits = Limits(parallel, prefill_alone=2 * budget, prefill_beside_streams=budget)
        self.scheduler = Scheduler(self.pool, self.limits)
        self.slots = [[] for _ in range(parallel + spare_slots)]  # of (cell, token)
        self.cells = count()
        self.computed = 0
        self.finished = []

    def add(self, prompt, answer_length=1):
        self.scheduler.add(sequence := Sequence(list(prompt), len(prompt) + answer_length))
        return sequence

    def step(self):
        plan = self.scheduler.plan()
        for edit in plan.edits:
            match edit:
                case Truncate(slot, length):
                    assert self.pool.rewindable or length == 0
                    del self.slots[slot][length:]
                case Share(source, target, length):
                    assert self.slots[target] == []
                    assert self.pool.rewindable or length == len(self.slots[source])
                    self.slots[target] = self.slots[source][:length]
        assert plan.spans
        assert len({span.slot for span in plan.spans}) == len(plan.spans) <= self.limits.parallel
        size = sum(len(span.tokens) for span in plan.spans)
        assert size <= self.limits.prefill_alone + self.limits.parallel
        self.computed += size
        for span in plan.spans:
            assert span.position == len(self.slots[span.slot])
            self.slots[span.slot] += [(next(self.cells), token) for token in span.tokens]
        assert len({cell for slot in self.slots for cell in slot}) == self.pool.used
        assert self.pool.used <= self.pool.capacity

        wanted = [span for span in plan.spans if span.wants_logits]
        for sequence, span in zip(plan.sampled, wanted, strict=True):
            assert [token for _, token in self.slots[span.slot]] == sequence.tokens
            sequence.tokens.append(len(sequence.tokens) % 2)
            if len(sequence.tokens) == sequence.owner:
                self.scheduler.remove(sequence)
                self.finished.append(sequence)
        return plan

    def run(self, steps=10_000):
        while steps and (self.scheduler.running or self.scheduler.waiting):
            self.step()
            steps -= 1


PROMPTS = st.lists(st.sampled_from([[0], [1], [0] * 17, [1, 0] * 9]), min_size=1, max_size=4)
ARRIVALS = st.tuples(PROMPTS, st.integers(1, 30), st.integers(0, 5), st.integers(0, 9))


@settings(max_examples=300)
@given(
    st.builds(
        Simulation,
        cells=st.integers(102, 300),
        parallel=st.integers(1, 5),
        spare_slots=st.integers(0, 4),
        budget=st.integers(1, 40),
        rewindable=st.booleans(),
    ),
    st.lists(ARRIVALS, max_size=15),
)
def test_every_sequence_ends_and_sees_exactly_its_own_tokens(simulation, arrivals):
    expected = []
    for parts, answer_length, steps, cancel in arrivals:
        expected.append(simulation.add([token for part in parts for token in part], answer_length))
        simulation.run(steps)
        if cancel < len(expected) - 3 and expected[cancel] not in simulation.finished:
            simulation.scheduler.remove(expected.pop(cancel))
    simulation.run()
    assert set(simulation.finished) == set(expected)


def test_a_long_prompt_never_stalls_a_stream():
    simulation = Simulation()
    stream = simulation.add([1], answer_length=100)
    simulation.step()
    simulation.add(range(2, 600))
    for _ in range(9):
        plan = simulation.step()
        assert plan.sampled == [stream]
        assert [len(span.tokens) for span in plan.spans] == [1, 64]


def test_requests_that_arrive_together_prefill_their_prefix_once():
    simulation = Simulation()
    sequences = [simulation.add([*range(300), -index]) for index in range(8)]
    simulation.run()
    assert simulation.computed == 308
    assert [sequence.reused for sequence in sequences] == [0] + [300] * 7


def test_the_least_recently_used_prefix_goes_first():
    simulation = Simulation(cells=100)
    for first in (1, 2, 3):
        simulation.add([first] * 40)
        simulation.run()
    kept, lost = simulation.add([2] * 41), simulation.add([1] * 41)
    simulation.run()
    assert kept.reused == 40
    assert lost.reused < 40
