from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from gateway.fairness.shares import FairShares

OWNERS = st.tuples(st.sampled_from("abc"), st.sampled_from("uvwxyz"))
COSTS = st.dictionaries(OWNERS, st.integers(1, 20), min_size=1)


def serve(shares, costs, turns):
    served = Counter()
    for _ in range(turns):
        owner = shares.next()
        shares.charge(owner, costs[owner])
        served[owner] += costs[owner]
    return served


@given(COSTS, COSTS, st.integers(0, 200))
def test_cost_is_shared_between_keys_and_then_their_users(early, late, head_start):
    shares, costs = FairShares(), early | late
    for owner in early:
        shares.join(owner)
    serve(shares, costs, head_start)
    for owner in late:
        shares.join(owner)
    served = serve(shares, costs, 600)
    keys = {key: [served[owner] for owner in costs if owner[0] == key] for key, _ in costs}
    for equals in [list(map(sum, keys.values())), *keys.values()]:
        assert max(equals) - min(equals) <= 60


@given(
    st.integers(1, 256), st.lists(st.integers(1, 256), min_size=1, max_size=5), st.integers(1, 4)
)
def test_endless_newcomers_starve_no_one(cost, theirs, at_once):
    shares, old, waited = FairShares(), ("old",), 0
    for owner in [old, *((f"first {n}",) for n in range(at_once))]:
        shares.join(owner)
    for turn in range(500):
        if (owner := shares.next()) == old:
            shares.charge(old, cost)
            waited = 0
            continue
        shares.charge(owner, theirs[turn % len(theirs)])
        shares.leave(owner)
        shares.join((str(turn),))
        waited += theirs[turn % len(theirs)]
        assert waited <= (at_once + 1) * (cost + 2 * max(theirs))


def test_a_newcomer_goes_before_whoever_just_had_a_turn_and_none_is_remembered():
    shares = FairShares()
    shares.join(("key", "long"))
    serve(shares, {("key", "long"): 256}, turns=3)
    shares.join(("key", "short"))
    assert shares.next() == ("key", "short")
    shares.leave(("key", "short"))
    shares.leave(("key", "long"))
    assert not shares
