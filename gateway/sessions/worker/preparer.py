"""Prepares a worker's requests on other threads, so that its steps go on meanwhile."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from gateway.engines.adapter import AnyAdapter
from gateway.neutral.requests import Request

THREADS = 4
STACK_BYTES = 64 * 2**20  # llguidance recurses over a schema's parts


class Preparer:
    def __init__(self, adapter: AnyAdapter, on_ready: Callable[[str], None]) -> None:
        self._adapter, self._on_ready = adapter, on_ready
        threading.stack_size(STACK_BYTES)
        self._threads = ThreadPoolExecutor(THREADS, "prepare")
        self._jobs: dict[str, Future[object]] = {}
        self._began: dict[str, float] = {}

    @property
    def longest_seconds(self) -> float:
        """Of those in progress. What runs on the adapter's own threads may take any time."""
        now = time.monotonic()
        return now - min(self._began.copy().values(), default=now)

    def start(self, request: Request) -> None:
        self._await(request.id, self._threads.submit(self._prepare, request))

    def cancel(self, request_id: str) -> None:
        if job := self._jobs.pop(request_id, None):
            job.cancel()

    def take(self, request_id: str) -> object:
        """The job, or None if it was cancelled or `on_ready` will be called again."""
        if request_id not in self._jobs:
            return None
        if isinstance(job := self._jobs.pop(request_id).result(), Future):
            self._await(request_id, job)
            return None
        return job

    def _prepare(self, request: Request) -> object:
        self._began[request.id] = time.monotonic()
        try:
            return self._adapter.prepare(request)
        finally:
            del self._began[request.id]

    def _await(self, request_id: str, job: Future[object]) -> None:
        self._jobs[request_id] = job
        job.add_done_callback(lambda _: self._on_ready(request_id))
