"""Prefills a conversation's next turn while the model is idle.

Qwen's templates rewrite the last answer in the next prompt, so its cells cannot be reused.
"""

import time
from collections import deque
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from gateway.neutral.events import Delta, Event, Finished
from gateway.runtime.choices.generation import Generation
from gateway.runtime.kv.cache import WORTH_SHARING, KvCache
from gateway.runtime.scheduling.scheduler import Scheduler
from gateway.runtime.sequence import Origin, Sequence

QUIET_SECONDS = 0.1  # a client that asks again at once finds no step in its way
RENDER_WAIT_SECONDS = 0.005


@dataclass(eq=False)
class _Turn:
    render: Callable[[str], list[int]]
    namespace: str
    origin: Origin
    images: list[object]
    answer: list[str] = field(default_factory=list)
    history: Future[list[int]] | None = None


class PrefillAhead:
    def __init__(self, scheduler: Scheduler, cache: KvCache) -> None:
        self._scheduler, self._cache = scheduler, cache
        self._answering: dict[str, _Turn] = {}
        self._answered: deque[_Turn] = deque(maxlen=scheduler.limits.max_num_seqs)  # newest last
        self._sequence: Sequence | None = None
        self._renderer = ThreadPoolExecutor(1, "ahead")
        self._quiet_at = 0.0

    @property
    def wait(self) -> float | None:
        """The seconds until `start` may succeed, if it ever will."""
        if not self._answered:
            return None
        return max(self._quiet_at - time.monotonic(), RENDER_WAIT_SECONDS)

    def watch(self, generation: Generation) -> None:
        if generation.next_history:
            first = generation.choices[0].sequence
            turn = _Turn(generation.next_history, first.namespace, first.origin, generation.images)
            self._answering[generation.request_id] = turn

    def forget(self, request_id: str) -> None:
        self._answering.pop(request_id, None)

    def forget_people(self, people: Container[str]) -> None:
        self.give_way()
        self._answering = {
            k: t for k, t in self._answering.items() if t.origin.person not in people
        }
        for turn in [turn for turn in self._answered if turn.origin.person in people]:
            self._answered.remove(turn)

    def observe(self, events: list[Event]) -> None:
        for event in events:
            if not (turn := self._answering.get(event.request_id)):
                continue
            if isinstance(event, Delta) and not event.calls:
                turn.answer.append(event.text)
                continue
            self.forget(event.request_id)  # what follows a call is its result, and no new turn
            if isinstance(event, Finished):
                self._answered.append(turn)
                self._quiet_at = time.monotonic() + QUIET_SECONDS

    def start(self) -> bool:
        """Queue the next history if one is ready, and return whether one is being computed."""
        while not self._sequence and self._answered and time.monotonic() >= self._quiet_at:
            turn = self._answered[-1]
            turn.history = turn.history or self._renderer.submit(turn.render, "".join(turn.answer))
            if not turn.history.done():
                return False
            # The template may refuse the made-up turn. A real request would be told so.
            tokens = [] if turn.history.exception() else turn.history.result()
            known = self._cache.match(tokens, turn.namespace).known
            # Another end user can reuse the turn only if all of it is there.
            if len(tokens) - known < (2 if turn.origin.person else WORTH_SHARING):
                self._answered.pop()
                continue
            self._sequence = Sequence(
                tokens, namespace=turn.namespace, origin=turn.origin, checkpoints={len(tokens)}
            )
            self._scheduler.add(self._sequence)
        return self._sequence is not None

    def finish_if_computed(self) -> None:
        assert self._sequence
        if self._scheduler.is_computed(self._sequence):
            self._answered.pop()
            self.give_way()

    def give_way(self) -> None:
        """Stop prefilling until the model is idle again. What was computed stays cached."""
        if self._sequence:
            self._scheduler.finish(self._sequence)
            self._sequence = None

    def close(self) -> None:
        self.give_way()
        self._renderer.shutdown(cancel_futures=True)
