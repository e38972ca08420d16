"""The pure decisions about drafts."""

from itertools import accumulate, product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.runtime.drafts.budget import MARGIN, DraftBudget, Guesses, StepCosts
from gateway.runtime.drafts.ngrams import Drafter, as_characters

CPU = StepCosts([1, 2, 4, 8, 256], [0.135, 0.154, 0.189, 0.305, 8.0])
GPU = StepCosts([1, 2, 4, 8, 64], [0.010, 0.010, 0.010, 0.011, 0.014])
SMALL = StepCosts([1, 2, 4, 8, 256], [0.014, 0.032, 0.037, 0.050, 1.0])
RATES = st.lists(st.lists(st.floats(0.4, 1), max_size=4), min_size=1, max_size=3)
COSTS = st.lists(st.floats(0.001, 1), min_size=20, max_size=20).map(
    lambda steps: StepCosts(list(range(1, 21)), list(accumulate(steps)))
)


def speed(budget, rates, lengths, spent):
    right = sum(
        prod(each[: index + 1])
        for each, length in zip(rates, lengths, strict=True)
        for index in range(min(length, len(each)))
    )
    return (budget.streams + right) / (spent + budget.costs.of(budget.streams + sum(lengths)))


@given(RATES, COSTS, st.integers(0, 2), st.integers(0, 12), st.floats(0, 1))
def test_no_other_lengths_are_faster(rates, costs, prefilling, most, spent):
    budget = DraftBudget(costs, len(rates) + prefilling, most)
    chosen = budget.allot(rates, spent)
    possible = [
        lengths
        for lengths in product(*(range(len(each) + 1) for each in rates))
        if sum(lengths) <= most
    ]
    assert tuple(chosen.lengths) in possible
    assert chosen.speed == pytest.approx(speed(budget, rates, chosen.lengths, spent))
    assert chosen.speed >= speed(budget, rates, possible[0], spent)
    best = max(speed(budget, rates, lengths, spent) for lengths in possible)
    assert chosen.speed * (1.0001 if any(chosen.lengths) else MARGIN * 1.0001) >= best


@given(RATES, COSTS, st.integers(0, 12), st.integers(1, 4))
def test_a_recurrent_model_gets_drafts_of_one_length(rates, costs, most, depth):
    budget = DraftBudget(costs, len(rates), most, max_uniform_draft=depth)
    chosen = budget.allot(rates)
    (length,) = set(chosen.lengths)
    assert length <= depth
    assert length * len(rates) <= most
    assert chosen.speed == pytest.approx(speed(budget, rates, chosen.lengths, 0))
    assert chosen.speed >= speed(budget, rates, [0] * len(rates), 0)


@given(COSTS, COSTS, st.floats(0, 1), st.floats(0, 1), st.integers(1, 2))
def test_a_better_draft_model_saves_no_less(costs, model, rate, other, streams):
    budget = DraftBudget(costs, streams, most=63)
    worse, better = sorted([rate, other])
    assert budget.saving(0, model) == 0
    assert 0 <= budget.saving(worse, model) <= budget.saving(better, model) < costs.of(streams)


def test_the_same_guesses_pay_on_one_machine_and_not_on_another():
    doubtful = [[0.5] * 4] * 8
    assert DraftBudget(CPU, 8, 63).allot(doubtful).lengths == [0] * 8
    assert min(DraftBudget(GPU, 8, 63).allot(doubtful).lengths) >= 3
    assert DraftBudget(CPU, 1, 63).saving(0.7, SMALL) > 0.015
    assert DraftBudget(CPU, 8, 63).saving(0.7, SMALL) == 0
    assert DraftBudget(SMALL, 1, 63).saving(0.99, SMALL) == 0


def test_a_size_that_fills_no_tile_is_passed_over():
    tiled = StepCosts([1, 2, 3, 4, 8], [0.135, 0.154, 0.24, 0.189, 0.6])
    assert DraftBudget(tiled, 1, 63).allot([[0.9, 0.9]]).lengths == [1]
    assert DraftBudget(tiled, 1, 63).allot([[0.9] * 7]).lengths == [3]
    assert DraftBudget(tiled, 1, 63).worth_extending([[0.95]], {0: 0.85}, SMALL, 0.014) == [0]


def test_a_draft_model_goes_on_only_after_a_sure_guess():
    budget = DraftBudget(GPU, 2, most=3)
    tiny = StepCosts([1, 2], [0.001, 0.001])
    assert budget.worth_extending([[0.3], [0.95]], {0: 0.7, 1: 0.7}, tiny, 0.001) == [1]
    assert DraftBudget(CPU, 1, 63).worth_extending([[0.3]], {0: 0.7}, SMALL, 0.014) == []


GUESSES = st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1)), max_size=4).map(
    lambda pairs: Guesses([token for token, _ in pairs], [rate for _, rate in pairs])
)


@given(GUESSES, GUESSES)
def test_merged_guesses_are_one_of_the_two_and_start_no_less_sure(first, second):
    merged = first.merged(second)
    assert merged.tokens in (first.tokens, second.tokens)
    assert len(merged.rates) == len(merged.tokens)
    assert merged.rates[:1] == max(first.rates[:1], second.rates[:1])


def test_n_grams_grow_surer_as_their_match_grows():
    guesses = Drafter(as_characters([*range(1, 60), 1, 2]), "").guess(40)
    assert guesses.tokens == list(range(3, 3 + len(guesses.tokens)))
    assert guesses.rates == sorted(guesses.rates)
    assert guesses.rates[0] < guesses.rates[-1]


@pytest.mark.parametrize("pace", [0.3, 1.8])
def test_costs_follow_the_clock_both_ways(pace):
    costs = CPU
    for size in [1, 4] * 100:
        costs = costs.rescaled(costs.of(size), pace * CPU.of(size))
    assert costs.of(2) == pytest.approx(pace * CPU.of(2), rel=0.02)


def test_one_held_up_step_moves_the_costs_little():
    assert CPU.rescaled(CPU.of(1), 60).of(1) < 1.2 * CPU.of(1)


def test_drafts_get_shorter_as_the_context_grows():
    def length(context):
        costs = StepCosts([1, 8, 16], [0.04, 0.05, 0.08], attention=1e-6, context=context)
        return DraftBudget(costs, 1, 63).allot([[0.7] * 7]).lengths[0]

    assert length(0) > length(8_000) > length(200_000) == 0
