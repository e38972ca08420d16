"""The percentiles of the wait for a first token."""

import asyncio

from prometheus_client import CollectorRegistry

from gateway.api.core.traffic import Traffic


def test_one_slow_answer_moves_neither_the_median_nor_the_95th_percentile():
    async def sampled():
        traffic = Traffic(CollectorRegistry())
        sampling = asyncio.create_task(traffic.sample_forever())
        await asyncio.sleep(0)
        sampling.cancel()
        return traffic

    traffic = asyncio.run(sampled())
    assert traffic.percentiles() == {"first_token_median": None, "first_token_p95": None}
    for seconds in [600, *range(1, 20)]:
        traffic.note_first_token(seconds)
    expected = {"first_token_median": 10, "first_token_p95": 19}
    assert traffic.percentiles() == expected
    assert traffic.intervals()[-1].items() >= expected.items()
