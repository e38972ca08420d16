from hypothesis import given
from hypothesis import strategies as st

from gateway import Delta, Finished, Occupancy
from gateway.neutral.events import CallDelta
from gateway.sessions.protocol import Accepted
from gateway.sessions.worker.outbox import Outbox, gather_seconds


@given(st.floats(0.0001, 0.2), st.integers(1, 50), st.sampled_from([1, 8, 32, 200]))
def test_tokens_share_deltas_and_none_waits_long(step_seconds, tokens, streams):
    events = [Accepted("a"), *(Delta("a", 0, f"{n} ") for n in range(tokens)), Finished("a", 1, 1)]
    outbox, sent, waits = Outbox(0), [], []
    for step, event in enumerate(events):
        if update := outbox.add([event], Occupancy(running=streams), step * step_seconds):
            waits += [(step - each) * step_seconds for each in range(len(waits), step + 1)]
            sent += update.events
    deltas, gather = sent[1:-1], gather_seconds(streams)
    assert (sent[0], sent[-1]) == (events[0], events[-1])
    assert "".join(delta.text for delta in deltas).split() == list(map(str, range(tokens)))
    assert sum(delta.tokens for delta in deltas) == tokens
    assert waits[0] == waits[1] == waits[-1] == 0
    assert max(waits) < gather <= 0.1
    assert len(deltas) <= 2 + 2 * tokens * step_seconds / gather


def pieces(deltas, request_id, choice):
    """One choice's answer, a character or a call at a time."""
    result = []
    for delta in deltas:
        if (delta.request_id, delta.choice) == (request_id, choice):
            result += [("reasoning", each) for each in delta.reasoning]
            result += [("text", each) for each in delta.text]
            result += [*delta.calls, *filter(None, [delta.finish_reason])]
    return result


DELTAS = st.builds(
    Delta,
    request_id=st.sampled_from("ab"),
    choice=st.integers(0, 1),
    text=st.text("xy", max_size=2),
    reasoning=st.sampled_from(["", "", "r"]),
    calls=st.sampled_from([[], [], [CallDelta(0, "{")]]),
    finish_reason=st.sampled_from([None, None, "stop"]),
    logprobs=st.just([]),
    tokens=st.just(1),
    stop_string=st.none(),
)


@given(st.lists(DELTAS, min_size=1, max_size=20))
def test_joining_keeps_each_choice_in_its_order(deltas):
    joined = Outbox(0).add(deltas, Occupancy(), now=1).events
    for key in [("a", 0), ("a", 1), ("b", 0), ("b", 1)]:
        assert pieces(joined, *key) == pieces(deltas, *key)
    assert sum(delta.tokens for delta in joined) == len(deltas)
