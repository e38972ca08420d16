"""A session's requests in flight: how many it takes, and the events that wait for their routes."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TypeVar

from gateway.errors import GatewayError
from gateway.neutral.caller import Caller
from gateway.neutral.events import Delta, Ending, Event, Failed, Finished
from gateway.neutral.requests import Request
from gateway.sessions.protocol import Accepted

RESERVE_SHARE = 32  # each end user can always queue one part in so many of max_queue
MAX_UNREAD_EVENTS = 16_384
Mailbox = asyncio.Queue[Accepted | Event]
Expected = TypeVar("Expected")


class Admission:
    """Each key has a queue of its own. An empty one takes a request of any cost."""

    def __init__(self) -> None:
        self._users: dict[str, Counter[str]] = {}

    def enter(self, caller: Caller, cost: int, max_queue: int) -> None:
        users = self._users.get(caller.key, Counter())
        fits = not users or users.total() + cost <= max_queue
        # Or the heavy users of a key would fill its queue for all the light ones.
        light = users[caller.user] + cost <= max(1, max_queue // RESERVE_SHARE)
        if not (fits or (light and len(users) <= max_queue)):
            message = f"This model's queue is full: max_queue is {max_queue} for each key."
            raise GatewayError(message, status=429, code="queue_full", retry_after=1)
        self._users.setdefault(caller.key, users)[caller.user] += cost

    def leave(self, caller: Caller, cost: int) -> None:
        users = self._users[caller.key]
        users[caller.user] -= cost
        if not users[caller.user]:
            del users[caller.user]
        if not users:
            del self._users[caller.key]


class Mailboxes:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Mailbox, Caller, int]] = {}
        self._admission = Admission()

    def __len__(self) -> int:
        return len(self._open)

    def open(self, request: Request, max_queue: int) -> Mailbox:
        caller, cost = Caller(request.caller, request.end_user), request.queue_cost
        self._admission.enter(caller, cost, max_queue)
        mailbox = Mailbox()
        self._open[request.id] = mailbox, caller, cost
        return mailbox

    def close(self, request_id: str) -> bool:
        """Close the request's mailbox, and return whether it was still open."""
        if opened := self._open.pop(request_id, None):
            _, caller, cost = opened
            self._admission.leave(caller, cost)
        return bool(opened)

    def deliver(self, event: Accepted | Event) -> bool:
        """Queue an event. Return False if the request was ended because its reader fell behind."""
        if event.request_id not in self._open:
            return True
        mailbox = self._open[event.request_id][0]
        if behind := mailbox.qsize() >= MAX_UNREAD_EVENTS:
            message = f"The client fell {MAX_UNREAD_EVENTS:,} chunks behind its answer."
            event = Failed(event.request_id, GatewayError(message, 408, code="client_too_slow"))
        mailbox.put_nowait(event)
        if isinstance(event, Ending):
            self.close(event.request_id)
        return not behind

    def fail_all(self, error: GatewayError) -> None:
        for request_id in list(self._open):
            self.deliver(Failed(request_id, error))


async def read_answer(mailbox: Mailbox) -> AsyncIterator[Delta | Finished]:
    while isinstance(event := await mailbox.get(), Delta):
        yield event
    yield expect(event, Finished)


def expect(event: Accepted | Event, kind: type[Expected]) -> Expected:
    """Return the event as this kind, or raise its error if the request failed."""
    if isinstance(event, Failed):
        raise replace(event.error)  # a copy, since a dead worker's requests all get the same
    assert isinstance(event, kind)
    return event
