from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.api.core.transport.memory import MAX_HELD_BYTES, MAX_KEPT_BYTES, MB, BodyMemory
from gateway.errors import GatewayError


class Bodies:
    """A BodyMemory on a clock that is set by hand."""

    def __init__(self):
        self.now, self.gave_way = 0, []
        self.memory = BodyMemory(lambda: self.now)

    def upload(self, size, key="key", user=""):
        hold = self.memory.open(key)
        hold.user, hold.give_way = user, lambda: self.gave_way.append(hold)
        self.memory.receive(hold, size)
        return hold

    def keep(self, size, key="key", user=""):
        self.memory.keep(hold := self.upload(0, key, user), size)
        return hold


STEPS = st.tuples(
    st.sampled_from(["receive", "receive", "keep", "keep", "release", "wait"]),
    st.integers(0, 7),
    st.sampled_from([0, 1, MB, 20 * MB, 64 * MB, 80 * MB, 96 * MB, 97 * MB]),
)


@given(st.lists(STEPS, min_size=20, max_size=60))
def test_every_byte_is_accounted_for_and_no_limit_is_passed(steps):
    bodies = Bodies()
    memory = bodies.memory
    holds = [bodies.upload(0, key, user) for key in "ab" for user in "xxyz"]
    kept = {}
    for action, index, size in steps:
        hold = holds[index]
        if action == "receive" and hold not in kept:
            memory.receive(hold, size)
        elif action == "keep":
            if hold not in kept:
                memory.release(hold)  # its upload has ended
            with suppress(GatewayError):
                memory.keep(hold, size)
                kept[hold] = kept.get(hold, 0) + size
        elif action == "release":
            memory.release(hold)
            kept.pop(hold, None)
        else:
            bodies.now += index

        assert memory.held == sum(each.size for each in holds) <= MAX_HELD_BYTES
        assert {each: each.size for each in holds if each.kept} == kept
        for level, limit in enumerate(MAX_KEPT_BYTES):
            peers = [each for each in kept if each.owner[:level] == hold.owner[:level]]
            assert sum(each.size for each in peers) <= limit
        assert all(each.size == 0 for each in bodies.gave_way)
        bodies.gave_way.clear()
    for hold in holds:
        memory.release(hold)
    assert (memory.held, memory._uploads, dict(memory._kept)) == (0, set(), {})


@given(st.lists(st.integers(1, 96 * MB), max_size=30))
def test_no_end_user_can_keep_another_out(sizes):
    bodies, refusals = Bodies(), set()
    for size in sizes:
        try:
            bodies.keep(size, user="flood")
        except GatewayError as error:
            refusals.add(error.status)
    assert refusals <= {429}
    assert bodies.keep(32 * MB, user="other").size == 32 * MB


def test_a_stalled_upload_gives_way_before_a_larger_one_that_moves():
    bodies = Bodies()
    stalled = bodies.upload(20 * MB)
    moving = [bodies.upload(70 * MB) for _ in range(3)]
    bodies.now = 2
    for hold in moving:
        bodies.memory.receive(hold, MB)
    bodies.upload(30 * MB)
    assert bodies.gave_way == [stalled]


def test_the_key_that_holds_most_gives_way():
    bodies = Bodies()
    bodies.upload(76 * MB, "other")
    bodies.now = 2
    flood = [bodies.upload(size * MB) for size in (60, 62, 58)]
    bodies.upload(MB, "other")
    assert bodies.gave_way == [flood[1]]


def test_bytes_buy_no_time_ahead():
    bodies = Bodies()
    hold = bodies.upload(64 * MB)
    bodies.now = 10
    bodies.memory.receive(hold, 4096)
    assert bodies.memory.lag(hold) == 9


def test_a_body_that_could_never_be_kept_is_not_told_to_retry():
    with pytest.raises(GatewayError, match="bytes in memory") as caught:
        Bodies().keep(96 * MB + 1)
    assert (caught.value.status, caught.value.retry_after) == (413, None)
