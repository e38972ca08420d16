"""What one end user can learn from the cache about another's words."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.cache import DiskLimits
from gateway.neutral.boundaries import Boundaries
from gateway.runtime.sequence import Origin
from tests.support.simulation import PLENTY, Simulation

SYSTEM = list(range(1000, 1040))
SECRET = list(range(2000, 2150))
END = 9


def ask(simulation, person, words, answers=(), length=1):
    boundaries = Boundaries(len(SYSTEM), tuple(answers)) if person else None
    fields = {"origin": Origin(person=person), "checkpoints": {len(SYSTEM)}}
    return simulation.add([*SYSTEM, *words], length, boundaries=boundaries, **fields)


def cached(simulation, *arguments, **options):
    sequence = ask(simulation, *arguments, **options)
    simulation.run()
    return sequence.cached_tokens


@settings(max_examples=60)
@given(
    st.booleans(),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 150), st.integers(3, 5), st.booleans()), max_size=6),
)
def test_guesses_get_the_same_hits_whether_they_are_right_or_wrong(hybrid, at_once, guesses):
    def hits(secret):
        simulation = Simulation(cells=2000, parallel=2, spare=8, hybrid=hybrid, memory=PLENTY)
        ask(simulation, "victim", [*secret, 7])
        if not at_once:
            simulation.run()
        seen = []
        for right, wrong, evicts in guesses:
            seen.append(cached(simulation, "spy", [*SECRET[:right], wrong, 6]))
            if evicts:
                simulation.add([8] * 1999)
                simulation.run()
        return seen

    assert hits(SECRET) == hits([token + 1000 for token in SECRET])


@pytest.mark.parametrize("place", ["pool", "memory", "disk"])
def test_a_user_gets_their_own_words_back_and_no_other_does(tmp_path, place):
    limits = {"memory": PLENTY, "disk": DiskLimits(str(tmp_path / "p"), PLENTY, max_age=1000)}
    simulation = Simulation(cells=700, **limits)
    cached(simulation, "first", [*SECRET, 5])
    cached(simulation, "ann", [*SECRET, 7, 7])  # in a tier, its beginning is the first's block
    if place == "memory":
        simulation.add([8] * 699)
        simulation.run()
    elif place == "disk":
        simulation.cache.close()
        simulation = Simulation(cells=700, **limits)
    assert cached(simulation, "spy", [*SECRET[:99], 3]) == len(SYSTEM)
    assert cached(simulation, "ann", [*SECRET, 4]) == len(SYSTEM) + len(SECRET)
    assert cached(simulation, "", [*SECRET, 3]) == len(SYSTEM) + len(SECRET)
    simulation.cache.close()


@pytest.mark.parametrize(("kept", "is_shared"), [(20, True), (12, False), (0, False)])
def test_only_a_whole_answer_opens_the_words_before_it(kept, is_shared):
    simulation = Simulation()
    first = ask(simulation, "ann", SECRET, length=20)
    simulation.run()
    history = first.tokens[len(SYSTEM) :][: len(SECRET) + kept]
    end = len(SYSTEM) + len(history)
    hit = cached(simulation, "bob", [*history, END, 5, 6], answers=[range(end, end + 2)])
    assert hit == (end - 1 if is_shared else len(SYSTEM))
