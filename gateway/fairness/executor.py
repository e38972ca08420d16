"""Threads whose time is shared fairly, a slice of a job at a time."""

import ctypes
import threading
import time
import traceback
import weakref
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from gateway.fairness.shares import FairShares, Owner, prefixes

TRIM_AFTER_SECONDS = 0.1  # a shorter slice cannot have filled much memory

Result = TypeVar("Result")
Slices: TypeAlias = Generator[None, None, Result]
"""A job that yields wherever another job may run, and returns its result."""


@dataclass(eq=False)
class _Job:
    owner: Owner
    slices: Slices[Any]
    future: Future[Any] = field(default_factory=Future)


_current = threading.local()


def check_cancelled() -> None:
    """Raise CancelledError if this thread's job is cancelled. Long slices call it now and then."""
    if (future := getattr(_current, "future", None)) and future.cancelled():
        raise CancelledError


def single_slice(work: Callable[[], Result]) -> Slices[Result]:
    yield from ()
    return work()


def run_to_end(slices: Slices[Result]) -> Result:
    """Run a job on this thread."""
    while True:
        try:
            next(slices)
        except StopIteration as end:
            result: Result = end.value
            return result


class FairExecutor:
    """A slice cannot be interrupted, so some threads are always left for other owners.

    Cancelling a future stops its job at the end of the current slice.
    """

    def __init__(self, name: str, threads: int, most_threads: tuple[int, ...] = ()) -> None:
        """`most_threads` caps the threads held at once by one key, then by one user, and so on."""
        self._most_threads = most_threads
        self._shares = FairShares()
        self._waiting: dict[Owner, deque[_Job]] = {}
        self._held: Counter[Owner] = Counter()
        self._running: dict[_Job, float] = {}
        self._changed = threading.Condition()
        self._closed = False
        for _ in range(threads):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, owner: Owner, work: Callable[[], Result]) -> Future[Result]:
        return self.submit_slices(owner, single_slice(work))

    def submit_slices(self, owner: Owner, slices: Slices[Result]) -> Future[Result]:
        job = _Job(owner, slices)
        with self._changed:
            self._shares.join(owner)
            self._waiting.setdefault(owner, deque()).append(job)
            self._changed.notify()
        weak_job = weakref.ref(job)  # a cycle would keep the result until a garbage collection
        job.future.add_done_callback(lambda _: self._drop_if_waiting(weak_job()))
        return job.future

    def overdue(self, seconds: float) -> list[Future[Any]]:
        """Return the futures of the jobs whose current slice has run for over `seconds`."""
        with self._changed:
            now = time.monotonic()
            return [job.future for job, began in self._running.items() if now - began > seconds]

    def close(self, seconds: float | None = None) -> None:
        """Start no more slices, and wait for those that run."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running, seconds)

    def _work(self) -> None:
        while self._run_next_slice():
            pass

    def _run_next_slice(self) -> bool:
        """Run one slice, or return False once closed. Returning frees the job before a wait."""
        with self._changed:
            while not self._closed and not (owner := self._shares.next(self._may_run)):
                self._changed.wait()
            if self._closed:
                return False
            assert owner
            job = self._waiting[owner][0]
            self._unqueue(job)
            self._running[job] = time.monotonic()
            self._held += Counter(prefixes(owner))
        began = time.thread_time()
        _current.future = job.future
        _run_slice(job)
        _current.future = None
        if time.thread_time() - began > TRIM_AFTER_SECONDS:
            _trim_heap()
        with self._changed:
            self._held -= Counter(prefixes(owner))
            self._shares.charge(owner, time.monotonic() - self._running.pop(job))
            if job.future.done():
                self._shares.leave(owner)
            else:
                self._waiting.setdefault(owner, deque()).appendleft(job)
            self._changed.notify_all()
        return True

    def _may_run(self, path: Owner) -> bool:
        level = len(path) - 1
        if level < len(self._most_threads) and self._held[path] >= self._most_threads[level]:
            return False
        return path in self._waiting or len(path) < len(next(iter(self._waiting), ()))

    def _drop_if_waiting(self, job: _Job | None) -> None:
        with self._changed:
            if job and job in self._waiting.get(job.owner, ()):
                self._unqueue(job)
                self._shares.leave(job.owner)

    def _unqueue(self, job: _Job) -> None:
        self._waiting[job.owner].remove(job)
        if not self._waiting[job.owner]:
            del self._waiting[job.owner]


def _run_slice(job: _Job) -> None:
    with suppress(InvalidStateError):  # it was cancelled meanwhile
        try:
            next(job.slices)
        except StopIteration as end:
            job.future.set_result(end.value)
        except BaseException as error:  # a Rust library's panic is no Exception
            _drop_locals(error)
            job.future.set_exception(error)


def _drop_locals(error: BaseException | None) -> None:
    """Clear an error's frames, or its cycle with the future would keep the job's data alive."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _trim_heap() -> None:
    """Return freed memory to the system. Otherwise glibc keeps each thread at its peak."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # macOS has none
        malloc_trim(0)
