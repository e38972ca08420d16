from itertools import count
from unittest.mock import Mock

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.runtime.kv.cache import KvCache
from gateway.runtime.runner import Rewind, Share
from gateway.runtime.scheduling.limits import StepLimits
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.runtime.sequence import Phase, Sequence
from tests.support.simulation import PLENTY, Simulation

PARTS = st.sampled_from([[0], [1], [0] * 17, [1, 0] * 9, [2, *[-1] * 15, 3]])
ARRIVALS = st.tuples(
    st.lists(PARTS, min_size=1, max_size=4),
    st.integers(1, 30),
    st.integers(0, 8),
    st.integers(0, 9),
    st.sampled_from(["", "", "", "other"]),
    st.tuples(st.sampled_from("uvw"), st.sampled_from("12")),
)


@settings(max_examples=600)
@given(
    st.builds(
        Simulation,
        cells=st.integers(102, 300),
        parallel=st.integers(1, 5),
        spare=st.integers(0, 4),
        budget=st.integers(1, 40),
        hybrid=st.booleans(),
        memory=st.sampled_from([0, 20_000, 60_000, PLENTY]),
        shortcuts=st.booleans(),
    ),
    st.lists(ARRIVALS, max_size=15),
    st.sets(st.integers(0, 12), max_size=3),
)
def test_every_sequence_ends_and_sees_exactly_its_own_tokens(simulation, arrivals, bad_loads):
    expected, loads = [], count()
    simulation.model.refuses = lambda: next(loads) in bad_loads
    for parts, answer_length, steps, cancel, namespace, within_key in arrivals:
        prompt = [token for part in parts for token in part]
        checkpoints = {len(parts[0]), len(prompt) - len(parts[-1])} - {0}
        expected.append(
            simulation.add(
                prompt,
                answer_length,
                owner=(namespace, *within_key),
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
    assert simulation.cache.in_use == 0


def test_a_long_prompt_never_stalls_a_stream():
    simulation = Simulation()
    simulation.add([1], answer_length=100)
    simulation.step()
    simulation.add(range(2, 600))
    for _ in range(9):
        spans = simulation.step().values()
        assert [(len(span.tokens), span.outputs) for span in spans] == [(1, 1), (63, 0)]


@given(st.booleans())
def test_requests_that_arrive_together_prefill_their_prefix_once(hybrid):
    simulation = Simulation(hybrid=hybrid, memory=PLENTY)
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
        simulation.add([index], answer_length=5, owner=("flood", "", str(index)))
    simulation.step()
    other = simulation.add([99], answer_length=5, owner=("other", "", ""))
    simulation.run()
    assert simulation.finished.index(other) <= 3


def test_the_worked_step_of_the_manual():
    cache = KvCache(model := Mock(), 16_384, 32, recurrent=False)
    scheduler = Scheduler(cache, StepLimits(8, 128, 64, max_draft_tokens=63))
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
    assert cache.in_use == 151

    plan = scheduler.plan({ann: [3, 4, 5]})
    assert model.edit.call_args.args == (Share(source=0, target=2, length=100),)
    assert [(len(s.tokens), s.outputs) for s in plan.values()] == [(4, 4), (6, 1), (54, 0)]
    scheduler.commit(ann, [3, 4, 9], forced=[])
    assert model.edit.call_args.args == (Rewind(slot=0, length=124),)
    assert cache.in_use == 214
