"""No key or end user can keep another from its slot, its cells or its prefill."""

from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.runtime.sequence import Phase
from tests.support.simulation import PLENTY, Simulation

FLOOD, OTHER = ("key", "flood", "1"), ("key", "other", "2")
STRANGERS = [("another key", "", "2"), OTHER, ("key", "flood", "2")]


def steps_to_first_token(simulation, sequence):
    length = len(sequence.tokens)
    return next(steps for steps in count(1) if simulation.step() and len(sequence.tokens) > length)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("stranger", STRANGERS)
def test_whoever_holds_every_slot_gives_one_up_and_goes_on_later(stranger, hybrid):
    simulation = Simulation(cells=3000, hybrid=hybrid, memory=PLENTY)
    flood = [simulation.add([1, 2], answer_length=100, owner=FLOOD) for _ in range(8)]
    simulation.run(10)
    assert steps_to_first_token(simulation, simulation.add([7], 5, owner=stranger)) == 1
    assert [each.phase for each in flood].count(Phase.WAITING) == 1
    simulation.run()
    assert all(each.tokens == flood[0].tokens for each in flood)
    assert simulation.computed == 8 * 101 + 5  # nothing twice


def test_whoever_holds_every_cell_gives_some_up():
    simulation = Simulation(cells=1000)
    for first in (1, 2):
        simulation.add([first] * 470, answer_length=30, owner=FLOOD)
    simulation.run(12)
    assert steps_to_first_token(simulation, simulation.add([7] * 40, owner=OTHER)) == 1


@pytest.mark.parametrize("stranger", STRANGERS)
def test_a_greeting_passes_a_long_prompt_in_one_short_step(stranger):
    simulation = Simulation(cells=3000)
    simulation.add(range(100, 2100), owner=FLOOD)
    simulation.run(3)
    greeting = simulation.add([7] * 30, owner=stranger)
    assert sum(len(span.tokens) for span in simulation.step().values()) == 64
    assert greeting in simulation.finished


def test_those_who_wait_for_a_shared_prefix_hold_up_no_one():
    simulation = Simulation(cells=3000)
    for user in range(20):
        simulation.add([*range(100, 2100), user], owner=("key", str(user), ""))
    simulation.step()
    assert steps_to_first_token(simulation, simulation.add([7], owner=OTHER)) == 1


def test_users_with_endless_answers_take_turns_at_too_few_slots():
    simulation = Simulation(cells=3000, parallel=2)
    for user in "ab":
        simulation.add([1], answer_length=1000, owner=("key", user, ""))
    simulation.step()
    assert steps_to_first_token(simulation, simulation.add([7], owner=OTHER)) == 256


JOBS = st.tuples(st.integers(1, 60), st.integers(1, 40))


@settings(max_examples=60)
@given(
    st.builds(
        Simulation,
        cells=st.integers(102, 400),
        parallel=st.integers(1, 4),
        spare=st.integers(0, 4),
        budget=st.integers(8, 40),
        hybrid=st.booleans(),
        memory=st.sampled_from([0, PLENTY]),
    ),
    st.lists(JOBS, min_size=1, max_size=4),
    JOBS,
    st.sampled_from([1, 3, 10**6]),
    st.sampled_from(["key", "another key"]),
)
def test_no_one_starves_beside_a_flood_that_never_ends(simulation, theirs, ours, names, key):
    """The flood keeps six requests open, under one user's name, a few, or a new one each time."""
    numbers, sent = count(), []

    def flood():
        while sum(each.phase is not Phase.FINISHED for each in sent) < 6:
            number = next(numbers)
            prompt, answer = theirs[number % len(theirs)]
            owner = ("key", str(number % names), str(number))
            sent.append(simulation.add([number + 2] * prompt, answer, owner=owner))
        simulation.step()

    with patch("gateway.runtime.scheduling.preemption.SHORTEST_SLICE", 8):
        for _ in range(20):
            flood()
        sequence = simulation.add([1] * ours[0], ours[1], owner=(key, "other", ""))
        for _ in range(1500):
            flood()
            if sequence.phase is Phase.FINISHED:
                break
    assert sequence.phase is Phase.FINISHED
