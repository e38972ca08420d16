"""Runs heavy work on a request's input off the event loop, shared fairly among callers."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from gateway.fairness.executor import FairExecutor, Slices, run_to_end, single_slice

LIGHT_COST = 2**18  # a few milliseconds: not worth a thread

Result = TypeVar("Result")


async def offload(owner: tuple[str, str], cost: int, work: Callable[[], Result]) -> Result:
    """Run `work` for a key and its end user. `cost` is measured in bytes of plain text."""
    return await offload_slices(owner, cost, single_slice(work))


async def offload_slices(owner: tuple[str, str], cost: int, slices: Slices[Result]) -> Result:
    if cost <= LIGHT_COST:
        return run_to_end(slices)
    # An unparsed body has no end user yet, so a key's lighter and heavier work alternate too.
    key, user = owner
    magnitude = str(cost.bit_length() // 2)
    return await asyncio.wrap_future(_executor().submit_slices((key, magnitude, user), slices))


@cache
def _executor() -> FairExecutor:
    # More threads would only take the interpreter's lock from the event loop more often.
    return FairExecutor("bodies", threads=2, most_threads=(2, 1))
