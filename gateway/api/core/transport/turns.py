"""Runs heavy work on a request's input off the event loop, taking turns."""

import asyncio
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeVar

from gateway.errors import GatewayError
from gateway.fairness.executor import FairExecutor, Slices

LIGHT_COST = 2**18  # a few milliseconds: not worth a thread

Result = TypeVar("Result")


async def in_turn(owner: tuple[str, str], cost: int, work: Callable[[], Result]) -> Result:
    """`owner` is a key and its end user. `cost` is as so many bytes of plain text."""

    def whole() -> Slices[Result]:
        yield from ()
        return work()

    return await in_turns(owner, cost, whole())


async def in_turns(owner: tuple[str, str], cost: int, slices: Slices[Result]) -> Result:
    if cost <= LIGHT_COST:
        return at_once(slices)
    # An unparsed body has no end user yet, so a key's lighter and heavier work take turns too.
    key, user = owner
    magnitude = str(cost.bit_length() // 2)
    outcomes: list[Result | GatewayError] = []
    job = _detached(weakref.proxy(slices), outcomes.append)
    await asyncio.wrap_future(_executor().submit_slices((key, magnitude, user), job))
    outcome = outcomes.pop()
    if isinstance(outcome, GatewayError):
        raise replace(outcome)
    return outcome


def at_once(slices: Slices[Result]) -> Result:
    while True:
        try:
            next(slices)
        except StopIteration as end:
            result: Result = end.value
            return result


def _detached(
    slices: Slices[Result], deliver: Callable[[Result | GatewayError], None]
) -> Slices[None]:
    """A job and its future last until the garbage collector runs, so neither may hold a body."""
    try:
        while True:
            slices.send(None)  # through a proxy, `next` would lose the result
            yield
    except StopIteration as end:
        deliver(end.value)
    except GatewayError as error:
        deliver(replace(error))  # without its traceback


@cache
def _executor() -> FairExecutor:
    # More threads would only take the interpreter's lock from the event loop more often.
    return FairExecutor("bodies", threads=2, most_threads=(2, 1))
