from hypothesis import given
from hypothesis import strategies as st

from gateway.scheduling.packing import Packer


@given(st.lists(st.tuples(st.integers(1, 150), st.sampled_from(["", "take", "cancel"]))))
def test_each_text_is_taken_once_and_within_the_budget(arrivals):
    packer, taken, cancelled = Packer(100), [], []

    def take():
        batch = packer.take()
        assert len(batch) == 1 or 0 < sum(arrivals[item][0] for item in batch) <= 100
        taken.extend(batch)

    for item, (length, then) in enumerate(arrivals):
        packer.add(item, length)
        if then == "take":
            take()
        elif then == "cancel":
            packer.discard(item)
            cancelled.append(item)
    while len(packer):
        take()
    assert sorted(taken + cancelled) == list(range(len(arrivals)))


def test_short_texts_go_first_but_never_starve_a_long_one():
    packer = Packer(100)
    packer.add("long", 90)
    for item in range(50):
        packer.add(item, 20)
    assert packer.take() == [0, 1, 2, 3, 4]
    assert packer.take() == ["long"]
