"""Prepares a worker's requests on other threads, so that its steps go on meanwhile."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from gateway.engines.adapter import AnyAdapter
from gateway.fairness.executor import FairExecutor
from gateway.neutral.events import Finished
from gateway.neutral.requests import Request

THREADS, FOR_A_KEY, FOR_A_USER = 4, 3, 2
STACK_BYTES = 64 * 2**20  # llguidance recurses over a schema's parts


class Preparer:
    def __init__(self, adapter: AnyAdapter, on_ready: Callable[[str], None]) -> None:
        self._adapter, self._on_ready = adapter, on_ready
        threading.stack_size(STACK_BYTES)
        self._threads = FairExecutor("prepare", THREADS, most_threads=(FOR_A_KEY, FOR_A_USER))
        self._jobs: dict[str, Future[object]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def start(self, request: Request) -> None:
        self._await(request.id, self._threads.submit(request.owner, lambda: self._prepare(request)))

    def cancel(self, request_id: str) -> None:
        if job := self._jobs.pop(request_id, None):
            job.cancel()

    def take(self, request_id: str) -> object:
        """Return the prepared job, or None if it was cancelled or `on_ready` will come again."""
        if request_id not in self._jobs:
            return None
        if isinstance(job := self._jobs.pop(request_id).result(), Future):
            self._await(request_id, job)
            return None
        return job

    def give_up(self, seconds: float) -> list[str]:
        """Cancel the requests that have held a thread for this long. The threads stay taken.

        What runs on the adapter's own threads may take any time.
        """
        if not (overdue := self._threads.overdue(seconds)):
            return []
        request_ids = [request_id for request_id, job in self._jobs.items() if job in overdue]
        for request_id in request_ids:
            self.cancel(request_id)
        return request_ids

    def is_stuck(self, seconds: float) -> bool:
        """Return whether a key may have no thread left. One user alone cannot cause that."""
        return len(self._threads.overdue(seconds)) >= FOR_A_KEY

    def _prepare(self, request: Request) -> object:
        job = self._adapter.prepare(request)
        if not request.dry_run:
            return job
        if isinstance(job, Future):
            job.cancel()
        return Finished(request.id, prompt_tokens=0, completion_tokens=0)

    def _await(self, request_id: str, job: Future[object]) -> None:
        self._jobs[request_id] = job
        job.add_done_callback(lambda _: self._on_ready(request_id))
