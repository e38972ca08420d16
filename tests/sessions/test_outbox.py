from hypothesis import given
from hypothesis import strategies as st

from gateway import Delta, Finished, Occupancy
from gateway.sessions.protocol import Accepted
from gateway.sessions.worker.outbox import GATHER_SECONDS, Outbox


@given(st.floats(0.0001, 0.2), st.integers(1, 50))
def test_tokens_share_messages_and_none_waits_long(step_seconds, tokens):
    events = [Accepted("a"), *(Delta("a", 0, str(n)) for n in range(tokens)), Finished("a", 1, 1)]
    outbox, sent, waits, messages = Outbox(0), [], [], 0
    for step, event in enumerate(events):
        if update := outbox.add([event], Occupancy(), step * step_seconds):
            waits += [(step - events.index(each)) * step_seconds for each in update.events]
            sent += update.events
            messages += 1
    assert sent == events
    assert waits[0] == waits[1] == waits[-1] == 0
    assert max(waits) < GATHER_SECONDS
    assert messages <= 3 + 2 * tokens * step_seconds / GATHER_SECONDS
