"""The cache tiers, on a model of the pool that checks where each cell came from."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.cache import CacheLimits, DiskLimits
from gateway.runtime.kv.cache import BLOCKS_A_STEP
from gateway.runtime.kv.tier import BLOCK_TOKENS
from tests.support.simulation import PLENTY, Simulation

SYSTEM = list(range(1000, 1300))
both_kinds = pytest.mark.parametrize("hybrid", [False, True])


def first_turn(simulation, user, **fields):
    prompt = [*SYSTEM, *[user] * 40, 7]
    return simulation.add(prompt, 5, checkpoints={len(SYSTEM), len(prompt) - 1}, **fields)


@both_kinds
def test_users_who_left_the_pool_come_back_and_share_one_system_prompt(hybrid):
    simulation = Simulation(cells=700, parallel=4, spare=2, hybrid=hybrid, memory=PLENTY)
    firsts = [first_turn(simulation, user) for user in range(30)]
    simulation.run()
    seconds = [simulation.add([*each.tokens, 9]) for each in firsts]
    simulation.run()
    assert min(each.cached_tokens for each in seconds) >= 340
    assert simulation.model.saved < len(SYSTEM) + 30 * 50
    assert simulation.model.loaded < 30 * 50


@both_kinds
def test_a_system_prompt_is_restored_once_for_those_who_come_together(hybrid):
    simulation = Simulation(cells=700, parallel=4, spare=0, hybrid=hybrid, memory=PLENTY)
    firsts = [first_turn(simulation, user) for user in range(4)]
    simulation.run()
    simulation.add([5] * 699)
    simulation.run()
    seconds = [simulation.add([*each.tokens, 9]) for each in firsts]
    simulation.run()
    assert min(each.cached_tokens for each in seconds) >= 340
    assert len(SYSTEM) < simulation.model.loaded < len(SYSTEM) + 4 * 50


@both_kinds
def test_a_preempted_sequence_is_not_computed_again(hybrid):
    simulation = Simulation(cells=300, parallel=3, spare=0, hybrid=hybrid, memory=PLENTY)
    for user in range(3):
        simulation.add([10 + user] * 50, answer_length=200, owner=("", str(user), ""))
    simulation.run()
    assert simulation.model.loaded > 100
    assert simulation.computed == 3 * 249


def test_nothing_is_copied_while_the_pool_has_room():
    simulation = Simulation(cells=2000, memory=PLENTY)
    for user in range(8):
        first_turn(simulation, user)
    simulation.run()
    assert not simulation.scheduler.spill_ahead()
    assert simulation.model.saved == 0


def test_a_stream_gets_a_token_for_every_few_blocks_that_are_copied():
    simulation = Simulation(cells=10_000, parallel=2, memory=PLENTY)
    long = simulation.add(range(5000))
    simulation.run()
    stream, model = simulation.add([6000], answer_length=900), simulation.model
    for prompt in ([4] * 5000, [5] * 4000, [*long.tokens, 9]):
        other = simulation.add(prompt)
        while other not in simulation.finished:
            saved, loaded = model.saved, model.loaded
            assert stream in simulation.step()
            assert model.saved - saved <= 3 * BLOCK_TOKENS + 2 * (model.loaded - loaded)
            assert model.loaded - loaded <= BLOCKS_A_STEP * BLOCK_TOKENS
    assert other.cached_tokens == 5000


def test_a_smaller_limit_takes_effect_at_once_and_keeps_the_most_recent():
    simulation = Simulation(cells=100, parallel=1, spare=0, memory=PLENTY)
    for user in range(5):
        simulation.add([10 + user] * 50)
        simulation.run()
    simulation.set_limits(CacheLimits(30_000))
    assert 0 < simulation.cache.stores[0].tier.used <= 30_000
    recent, old = simulation.add([13] * 51), simulation.add([10] * 51)
    simulation.run()
    assert (recent.cached_tokens, old.cached_tokens) == (50, 0)


PROMPTS = st.lists(
    st.sampled_from([[0] * 9, [1, 0] * 70, [2, *[-1] * 15, 3], [4]]), min_size=1, max_size=3
)
DAMAGE = st.sampled_from(
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-2] + b"7]",
        lambda data: data.replace(b'"tokens":[', b'"tokens":[5,'),
        lambda data: data.replace(b'"format":2', b'"format":3'),
        lambda data: b"\xff" * 100,
        lambda data: b"",
    ]
)


@settings(max_examples=60)
@given(
    st.booleans(),
    st.sampled_from([0, 40_000]),
    st.sampled_from([60_000, PLENTY]),
    st.lists(st.lists(st.tuples(PROMPTS, st.sampled_from("ab")), max_size=5), max_size=3),
    st.lists(st.tuples(st.integers(0, 20), DAMAGE), max_size=3),
)
def test_restarts_and_damaged_files_never_give_a_wrong_cell(hybrid, memory, size, runs, damages):
    with tempfile.TemporaryDirectory() as folder:
        disk = DiskLimits(folder, size, max_age=1000)
        for arrivals in [*runs, *runs]:
            simulation = Simulation(500, 2, 1, hybrid=hybrid, memory=memory, disk=disk)
            files = sorted(Path(folder).glob("*/*"))
            for index, damage in damages:
                with suppress(IndexError, FileNotFoundError):  # the start deletes useless files
                    files[index].write_bytes(damage(files[index].read_bytes()))
            for parts, namespace in arrivals:
                prompt = [token for part in parts for token in part]
                simulation.add(prompt, 3, namespace=namespace, checkpoints={len(parts[0])})
            simulation.run()
            simulation.cache.close()
            assert len(simulation.finished) == len(arrivals)
            assert sum(file.stat().st_size for file in Path(folder).glob("*/*")) <= size
