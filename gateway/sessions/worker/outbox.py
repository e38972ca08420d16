"""When a worker's events are sent. Pure.

Waking the server and its client for each token takes a core from the model. So steps that are
quicker than a screen's refresh share a message, and a choice's text in it becomes one delta.
A first token and an end never wait.
"""

from msgspec.structs import replace

from gateway.engines.adapter import Occupancy
from gateway.neutral.events import Delta, Event
from gateway.sessions.protocol import Accepted, Update

GATHER_SECONDS = 0.033
# Each stream's chunk costs the server and its client time, so a crowd gets fewer a second.
GATHER_SECONDS_A_STREAM, LONGEST_GATHER_SECONDS = 0.003, 0.1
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
        """Record a step's events, and return the message to send if one is due."""
        counts = occupancy.running, occupancy.waiting
        due = counts != self._counts or now - self._sent >= HEARTBEAT_SECONDS
        for event in events:
            due |= not isinstance(event, Delta) or event.request_id in self._silent
            self.forget(event.request_id)
            if isinstance(event, Accepted):
                self._silent.add(event.request_id)
        self._events += events
        next_step_ends, self._stepped = 2 * now - self._stepped, now
        gather = gather_seconds(occupancy.running)
        if not (due or (self._events and next_step_ends - self._sent > gather)):
            return None
        update = Update(_joined(self._events), occupancy)
        self._events, self._counts, self._sent = [], counts, now
        return update

    def forget(self, request_id: str) -> None:
        self._silent.discard(request_id)


def gather_seconds(streams: int) -> float:
    return min(max(GATHER_SECONDS, streams * GATHER_SECONDS_A_STREAM), LONGEST_GATHER_SECONDS)


def _joined(events: list[Accepted | Event]) -> list[Accepted | Event]:
    result: list[Accepted | Event] = []
    latest: dict[tuple[str, int], int] = {}  # where each choice's last delta is
    for event in events:
        if isinstance(event, Delta):
            index = latest.get((event.request_id, event.choice))
            if index is not None and (both := _as_one(result[index], event)):
                result[index] = both
                continue
            latest[event.request_id, event.choice] = len(result)
        result.append(event)
    return result


def _as_one(first: Accepted | Event, second: Delta) -> Delta | None:
    """Merge two deltas if both have only text, or both only reasoning. Else return None."""
    if not (isinstance(first, Delta) and _is_plain(first) and _is_plain(second)):
        return None
    text, reasoning = first.text + second.text, first.reasoning + second.reasoning
    if text and reasoning:
        return None
    return replace(first, text=text, reasoning=reasoning, tokens=first.tokens + second.tokens)


def _is_plain(delta: Delta) -> bool:
    return not (delta.logprobs or delta.calls or delta.finish_reason)
