"""One request's input: the memory that it holds, from its first byte to the end of its answer."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from starlette.requests import Request
from starlette.types import Scope

from gateway.api.core.transport.census import MAX_BODY_BYTES, Census
from gateway.api.core.transport.memory import MB, BodyMemory, memory_full
from gateway.api.core.transport.offload import offload, offload_slices
from gateway.api.core.transport.parsing import MODEL_BYTES

MAX_UNCOLLECTED_BYTES = 64 * MB

Result = TypeVar("Result")

_memory = BodyMemory()  # shared by every application in the process


class Intake:
    def __init__(self, scope: Scope, key: str) -> None:
        self.census = Census()
        """Counts the body, and the stored items that the body refers to."""
        self._hold = _memory.open(key)
        self._gave_way = False
        scope["gateway.intake"] = self
        # A traceback can keep a body in a cycle, and Python collects by objects, not by bytes.
        if _memory.released > MAX_UNCOLLECTED_BYTES:
            _memory.released = 0
            gc.collect()

    @property
    def owner(self) -> tuple[str, str]:
        return self._hold.owner

    @property
    def lag(self) -> float:
        return _memory.lag(self._hold)

    @asynccontextmanager
    async def uploading(self) -> AsyncIterator[None]:
        """Run an upload, and end it with a 429 if another request needs its memory more."""

        def give_way() -> None:
            if not self._gave_way:
                self._gave_way = True
                deadline.reschedule(0)

        try:
            async with asyncio.timeout(None) as deadline:
                self._hold.give_way = give_way
                yield
        except TimeoutError:
            raise memory_full() from None
        finally:
            self.release()

    def receive(self, count: int) -> None:
        _memory.receive(self._hold, count)
        if self._gave_way:
            raise memory_full()

    def belongs_to(self, end_user: str) -> None:
        self._hold.user = end_user

    def keep(self, size: int) -> None:
        """Count `size` more bytes as held until the request ends, or refuse the request."""
        if size:
            _memory.keep(self._hold, size)

    async def include(self, stored: bytes) -> str | None:
        """Count stored JSON as part of the body, and return the limit that it passes, if any."""
        census, objects = self.census, self.census.objects
        if census.size + len(stored) <= MAX_BODY_BYTES:
            self.keep(len(stored))
        await offload_slices(self.owner, len(stored), census.add(stored))
        if not census.passed_limit:
            self.keep((census.objects - objects) * MODEL_BYTES)
        return census.passed_limit

    def release(self) -> None:
        _memory.release(self._hold)


def intake_of(http: Request) -> Intake:
    found: Intake = http.scope["gateway.intake"]
    return found


async def off_loop(http: Request, work: Callable[[], Result]) -> Result:
    """Run work that grows with the request's body, on a thread if the body is large."""
    intake = intake_of(http)
    return await offload(intake.owner, intake.census.cost, work)
