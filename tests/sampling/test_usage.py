from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from gateway.sampling.sampler import Usage


@given(st.lists(st.integers(-2, 9)), st.lists(st.integers(0, 9)), st.none() | st.integers(0, 12))
def test_penalties_see_the_latest_tokens(prompt, answer, window):
    usage = Usage(prompt, window)
    for length, token in enumerate(answer, 1):
        usage.copy().add(99)
        usage.add(token)
        assert usage.counts == Counter(answer[:length][::-1][:window])
        assert usage.seen() == {t for t in (prompt + answer[:length])[::-1][:window] if t >= 0}
