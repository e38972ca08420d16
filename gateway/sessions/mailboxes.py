"""A session's requests in flight, each with the events that its route has not yet taken."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace

from gateway.errors import GatewayError
from gateway.neutral.events import Delta, Ending, Event, Failed, Finished
from gateway.neutral.requests import Request
from gateway.sessions.protocol import Accepted

MAX_UNREAD_EVENTS = 16_384

Mailbox = asyncio.Queue[Accepted | Event]


class Mailboxes:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Mailbox, str, int]] = {}
        self._queued: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._open)

    def open(self, request: Request, max_queue: int) -> Mailbox:
        """Each caller has a queue of its own. An empty one takes a request of any size."""
        taken = self._queued[request.caller]
        if taken and taken + request.queue_cost > max_queue:
            message = f"This model's queue is full: max_queue is {max_queue} for each key."
            raise GatewayError(message, status=429, code="queue_full", retry_after=1)
        mailbox = Mailbox()
        self._open[request.id] = mailbox, request.caller, request.queue_cost
        self._queued[request.caller] += request.queue_cost
        return mailbox

    def close(self, request_id: str) -> bool:
        """Was it still open?"""
        if opened := self._open.pop(request_id, None):
            _, caller, cost = opened
            self._queued[caller] -= cost
        return bool(opened)

    def deliver(self, event: Accepted | Event) -> bool:
        """False if its reader has fallen so far behind that the request was ended."""
        if event.request_id not in self._open:
            return True
        mailbox = self._open[event.request_id][0]
        if behind := mailbox.qsize() >= MAX_UNREAD_EVENTS:
            message = f"The client fell {MAX_UNREAD_EVENTS:,} tokens behind its answer."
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
    if isinstance(event, Failed):
        raise replace(event.error)  # a copy, since a dead worker's requests all get the same
    assert isinstance(event, Finished)
    yield event
