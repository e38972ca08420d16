"""When a worker's events are sent. Pure.

Waking the server and its client for each token takes a core from the model. So steps that are
quicker than a screen's refresh share a message. A first token and an end never wait.
"""

from gateway.engines.adapter import Occupancy
from gateway.neutral.events import Delta, Event
from gateway.sessions.protocol import Accepted, Update

GATHER_SECONDS = 0.033
HEARTBEAT_SECONDS = 0.5


class Outbox:
    def __init__(self, now: float) -> None:
        self._events: list[Accepted | Event] = []
        self._silent: set[str] = set()
        self._counts = 0, 0
        self._sent = self._stepped = now

    def add(
        self, events: list[Accepted | Event], occupancy: Occupancy, now: float
    ) -> Update | None:
        """Note a step. Returns the message to send, if one is due."""
        counts = occupancy.running, occupancy.waiting
        due = counts != self._counts or now - self._sent >= HEARTBEAT_SECONDS
        for event in events:
            due |= not isinstance(event, Delta) or event.request_id in self._silent
            self.forget(event.request_id)
            if isinstance(event, Accepted):
                self._silent.add(event.request_id)
        self._events += events
        next_step_ends, self._stepped = 2 * now - self._stepped, now
        if not (due or (self._events and next_step_ends - self._sent > GATHER_SECONDS)):
            return None
        update = Update(self._events, occupancy)
        self._events, self._counts, self._sent = [], counts, now
        return update

    def forget(self, request_id: str) -> None:
        self._silent.discard(request_id)
