import threading
import time
import weakref
from contextlib import closing

import pytest

from gateway.fairness.executor import FairExecutor
from tests.support.garbage import no_garbage_collection
from tests.support.server import wait_until


def test_a_short_job_passes_a_flood_between_its_slices_and_a_cancelled_one_stops():
    slices = []

    def endless():
        while True:
            slices.append(time.sleep(0.001))
            yield

    with closing(FairExecutor("test", 1)) as executor:
        flood = [executor.submit_slices(("flood",), endless()) for _ in range(50)]
        wait_until(lambda: slices)
        assert executor.submit(("other",), lambda: 7).result(30) == 7
        assert all(future.cancel() for future in flood)
        count = executor.submit(("other",), lambda: len(slices)).result(30)
        assert executor.submit(("flood",), lambda: len(slices)).result(30) == count


def test_a_user_whose_jobs_are_stuck_leaves_threads_for_others():
    release = threading.Event()
    with closing(FairExecutor("test", 3, most_threads=(3, 2))) as executor:
        stuck = [executor.submit(("key", "flood", str(n)), release.wait) for n in range(9)]
        wait_until(lambda: len(executor.overdue(0)) == 2)
        with pytest.raises(ZeroDivisionError):
            executor.submit(("key", "other", ""), lambda: 1 / 0).result(30)
        release.set()
        assert all(future.result(30) for future in stuck)


def test_a_failed_job_lets_go_of_its_data_while_its_error_is_kept():
    held = []

    def refuse():
        data = threading.Event()
        held.append(weakref.ref(data))
        raise ValueError("too large")

    def wrap():
        try:
            refuse()
        except ValueError as cause:
            raise KeyError("refused") from cause

    with closing(FairExecutor("test", 1)) as executor:
        error = executor.submit(("key",), wrap).exception(30)
    assert str(error.__cause__) == "too large"
    assert held[0]() is None


def test_a_result_is_freed_with_its_future_and_needs_no_garbage_collection():
    with no_garbage_collection():
        with closing(FairExecutor("test", 1)) as executor:
            result = weakref.ref(executor.submit(("key",), threading.Event).result(30))
        wait_until(lambda: result() is None)
