import time
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from gateway.storage import scores

HUNDREDTHS = st.integers(0, 100)


@given(st.floats(0, 1) | HUNDREDTHS.map(lambda number: number / 100), HUNDREDTHS)
def test_the_bins_from_a_threshold_hold_exactly_what_it_blocks(score, hundredths):
    assert (scores.bin_of(score) >= hundredths) == (score >= hundredths / 100)


def test_counts_add_up_by_model_and_whole_days_expire(place):
    today = scores.day_of(time.time())
    earlier = today - 3 * scores.DAY_SECONDS

    async def histograms(database):
        store, found = scores.ScoreStore(database), []
        await store.add({(earlier, 5, "ads", 7): 1, (today, 5, "ads", 7): 2})
        await store.add({(today, 1, "ads", 7): 4, (today, 5, "other", 7): 50})
        for days_later in (0, 5, 6):
            with patch("time.time", return_value=today + days_later * scores.DAY_SECONDS + 1):
                await store.expire(None)
            histogram = await store.histogram("ads")
            found.append((histogram.counts[7], sum(histogram.counts), histogram.since))
        return found

    assert place.run(histograms) == [(7, 7, earlier), (6, 6, today), (0, 0, None)]
