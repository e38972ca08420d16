"""The choice of a cut, over conversations that grow a turn at a time."""

import random
from itertools import pairwise
from statistics import mean

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.chat.truncation.cuts import TokenSpace, TurnSize, choose_cut

CONTEXT = 2000
QUESTION = TurnSize(15)
SEEDS = st.integers(0, 2**32)
FEW = settings(max_examples=15)


def conversation(seed, longest, count=120):
    draw = random.Random(seed)
    return [TurnSize(draw.randint(longest // 4, longest)) for _ in range(count)]


def cuts_of(turns, fixed=0, max_tokens=lambda: None):
    """A request has the finished turns, and a question."""
    return [
        choose_cut([*turns[:count], QUESTION], TokenSpace(CONTEXT, fixed, max_tokens()))
        for count in range(len(turns))
    ]


def tokens(turns):
    return sum(turn.tokens for turn in turns)


@given(
    sizes=st.lists(
        st.builds(
            TurnSize,
            st.integers(1, 300) | st.integers(1, 3000),
            characters=st.integers(0, 100_000),
            images=st.integers(0, 3),
            image_tokens=st.integers(0, 500),
        ),
        min_size=1,
        max_size=30,
    ),
    fixed=st.integers(0, CONTEXT - 1),
    max_tokens=st.none() | st.integers(1, 2 * CONTEXT),
    at_least=st.integers(0, 3),
)
def test_any_cut_leaves_room_and_only_what_must_be_is_cut(sizes, fixed, max_tokens, at_least):
    budget, last = TokenSpace(CONTEXT, fixed, max_tokens), len(sizes) - 1
    cut = choose_cut(sizes, budget, at_least)
    assert min(at_least, last) <= cut <= last
    assert cut == last or fixed + tokens(sizes[cut:]) + budget.room <= CONTEXT
    if not at_least and fixed + tokens(sizes) + budget.room <= CONTEXT:
        assert cut == 0


@FEW
@given(SEEDS, st.integers(60, 200), st.integers(0, 1400))
def test_a_cut_never_goes_back_and_lasts_for_many_tokens(seed, longest, fixed):
    turns = conversation(seed, longest)
    cuts = cuts_of(turns, fixed)
    assert cuts == sorted(cuts)
    space = TokenSpace(CONTEXT, fixed, None).for_turns
    assert len(set(cuts)) <= 1 + tokens(turns) / (space / 4)
    if fixed <= 400:
        for old, new in pairwise(sorted(set(cuts))):
            assert tokens(turns[old:new]) > 0.4 * CONTEXT - longest


@FEW
@given(SEEDS, st.integers(60, 300), st.integers(0, 1400))
def test_more_than_half_of_the_context_stays_in_use(seed, longest, fixed):
    turns = conversation(seed, longest)
    cuts = enumerate(cuts_of(turns, fixed))
    used = [fixed + tokens([*turns[cut:count], QUESTION]) for count, cut in cuts if cut]
    assert mean(used) > CONTEXT / 2


@FEW
@given(SEEDS, st.integers(0, 900))
def test_past_the_first_cut_a_modest_max_tokens_changes_nothing(seed, fixed):
    turns, draw = conversation(seed, 100), random.Random(seed)
    varied = cuts_of(turns, fixed, lambda: draw.choice([draw.randint(1, CONTEXT // 4), 10**6]))
    for count, (cut, usual) in enumerate(zip(varied, cuts_of(turns, fixed), strict=True)):
        assert cut == usual or (cut == 0 and fixed + tokens(turns[:count]) < CONTEXT)


def test_a_large_max_tokens_gets_up_to_half_of_the_context():
    turns = [TurnSize(50)] * 100
    for max_tokens, room in [(800, 800), (1500, 1000)]:
        kept = tokens(turns[choose_cut(turns, TokenSpace(CONTEXT, 0, max_tokens)) :])
        assert 0 < kept <= CONTEXT - room


def test_a_pasted_document_stays_for_as_long_as_it_fits():
    turns = [TurnSize(50)] * 40 + [TurnSize(1200)] + [TurnSize(50)] * 10
    assert cuts_of(turns)[41:] == [40] * 6 + [41] * 4


def test_large_images_do_not_empty_the_context():
    turns = [TurnSize(20, images=1, image_tokens=200)] * 60
    cuts = cuts_of(turns)
    assert cuts == sorted(cuts)
    assert len(set(cuts)) <= len(turns) / 3
    assert all(tokens(turns[cut:count]) >= 500 for count, cut in enumerate(cuts) if cut)


def test_the_limit_on_images_does_not_move_the_cut_each_turn():
    turns = [TurnSize(5, images=1, image_tokens=5)] * 80
    budget = TokenSpace(CONTEXT, 0, None)
    cuts = {choose_cut(turns[:count], budget, at_least=count - 16) for count in range(17, 80)}
    assert cuts == set(range(8, 72, 8))
