"""One request's input: the memory that it holds, and its turns off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from starlette.types import Scope

from gateway.api.core.transport.census import Census
from gateway.api.core.transport.memory import BodyMemory, memory_full
from gateway.api.core.transport.turns import in_turn
from gateway.api.core.transport.weight import weigh

Result = TypeVar("Result")

_memory = BodyMemory()  # the process's, whichever application a request came to


class Intake:
    def __init__(self, scope: Scope, key: str) -> None:
        self.census = Census()
        """Of its body, and of whatever that brings in from storage."""
        self._hold = _memory.open(key)
        self._gave_way = False
        scope["gateway.intake"] = self

    @property
    def owner(self) -> tuple[str, str]:
        return self._hold.owner

    @property
    def lag(self) -> float:
        return _memory.lag(self._hold)

    @asynccontextmanager
    async def uploading(self) -> AsyncIterator[None]:
        """The block ends in a 429 as soon as another request needs its memory more."""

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
        if size or self._hold.size:
            _memory.keep(self._hold, size)

    def keep_more(self, size: int) -> None:
        self.keep(self._hold.size + size)

    def release(self) -> None:
        _memory.release(self._hold)

    async def run(self, work: Callable[[], Result]) -> Result:
        """For work that grows with the input."""
        return await in_turn(self.owner, self.census.cost, work)

    async def translate(self, body: object, work: Callable[[], Result]) -> Result:
        """Run work whose result stays in memory beside the body."""

        def weighed() -> tuple[Result, int]:
            result = work()
            return result, weigh(body, result)

        result, weight = await self.run(weighed)
        self.keep(weight)
        return result

    async def keep_only(self, *values: object) -> None:
        """All that a stream will still refer to, once its route has returned."""
        # With nothing to weigh, its first token need not wait for a turn.
        weight = await self.run(lambda: weigh(*values)) if any(values) else 0
        self.keep(min(self._hold.size, weight))


def intake_of(scope: Scope) -> Intake:
    found: Intake = scope["gateway.intake"]
    return found
