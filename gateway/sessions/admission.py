"""Whether a model's queue takes one more request, by what it costs. Pure."""

from collections import Counter

from gateway.errors import GatewayError
from gateway.neutral.caller import Caller

RESERVE_SHARE = 32  # each end user can always queue one part in so many of max_queue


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
