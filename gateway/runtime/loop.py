"""Generation for many requests at once. A step is plan, forward, sample, commit."""

import time
from collections import OrderedDict

from gateway.errors import GatewayError, queue_timeout
from gateway.neutral.events import Event, Failed
from gateway.runtime.choices.choice import Choice
from gateway.runtime.choices.generation import Generation
from gateway.runtime.drafts.speculator import Draw, Speculator, draw_tokens
from gateway.runtime.kv.cache import KvCache
from gateway.runtime.prefill_ahead import PrefillAhead
from gateway.runtime.runner import ModelRunner
from gateway.runtime.scheduling.scheduler import Batch, Drafts, Scheduler
from gateway.runtime.sequence import Phase, Sequence
from gateway.sampling.distribution import Row


class StepLoop:
    def __init__(
        self, model: ModelRunner, cache: KvCache, scheduler: Scheduler, speculator: Speculator
    ) -> None:
        self._model = model
        self._scheduler = scheduler
        self._speculator = speculator
        self._cache = cache
        self._ahead = PrefillAhead(scheduler, cache)
        self._generations: dict[str, Generation] = {}
        self._choices: dict[Sequence, Choice] = {}
        self._deadlines: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """Arrival time and allowed wait of each request that may not have begun, oldest first."""

    @property
    def running(self) -> int:
        """The number of requests' sequences that have a slot."""
        return len(self._scheduler.running) if self._generations else 0

    def submit(self, generation: Generation) -> None:
        self._ahead.give_way()
        self._ahead.watch(generation)
        self._generations[generation.request_id] = generation
        if seconds := generation.choices[0].request.queue_seconds:
            self._deadlines[generation.request_id] = time.monotonic(), seconds
        for choice in generation.choices:
            self._choices[choice.sequence] = choice
            self._scheduler.add(choice.sequence)

    def cancel(self, request_id: str) -> None:
        self._ahead.forget(request_id)
        self._remove(request_id)

    def step(self) -> list[Event]:
        drafts = self._propose()
        batch = self._scheduler.plan(drafts)
        logits = self._forward(batch)
        draws = self._sample(logits, drafts)
        self._speculator.learn(draws, sum(len(span.tokens) for span in batch.values()))
        events = self._commit(draws) + self._expire()
        self._ahead.observe(events)
        return events

    def idle(self) -> float | None:
        """Do a little work for later requests, and return the seconds until there is more."""
        if self._ahead.start():
            self._forward(self._scheduler.plan({}, background=True))
            self._ahead.finish_if_computed()
            return 0
        return 0 if self._scheduler.spill_ahead() else self._ahead.wait

    def forget(self, people: set[str]) -> None:
        self._ahead.forget_people(people)
        self._cache.forget(people)

    def close(self) -> None:
        self._ahead.close()
        self._cache.close()

    def _remove(self, request_id: str) -> None:
        self._deadlines.pop(request_id, None)
        for choice in self._generations.pop(request_id).choices:
            self._scheduler.finish(choice.sequence)
            del self._choices[choice.sequence]

    def _expire(self) -> list[Event]:
        """End the requests that have waited too long for a first slot."""
        events: list[Event] = []
        while self._deadlines:
            request_id, (arrived, seconds) = next(iter(self._deadlines.items()))
            if time.monotonic() - arrived < seconds:
                break
            del self._deadlines[request_id]
            if not self._generations[request_id].has_begun:
                self.cancel(request_id)
                events.append(Failed(request_id, queue_timeout(seconds)))
        return events

    def _propose(self) -> Drafts:
        scheduler = self._scheduler
        decoding = scheduler.in_phase(Phase.DECODE)
        choices = [self._choices[sequence] for sequence in decoding]
        drafts = self._speculator.propose(choices, streams=len(scheduler.running))
        return dict(zip(decoding, drafts, strict=True))

    def _forward(self, batch: Batch) -> dict[Sequence, list[Row]]:
        rows = self._model.forward(list(batch.values())) if batch else []
        self._scheduler.after_pass(batch)
        return dict(zip(batch, rows, strict=True))

    def _sample(self, logits: dict[Sequence, list[Row]], drafts: Drafts) -> list[Draw]:
        draws = []
        for sequence, rows in logits.items():
            choice = self._choices[sequence]
            if answer_rows := choice.score_prompt(rows):
                draws.append(Draw(choice, answer_rows, drafts.get(sequence, [])))
        draw_tokens(draws)
        return draws

    def _commit(self, draws: list[Draw]) -> list[Event]:
        events: list[Event] = []
        endings: dict[str, Event] = {}
        for draw in draws:
            generation = self._generations[draw.choice.request.id]
            try:
                events += self._advance(draw)
            except GatewayError as error:
                error.__traceback__ = None  # its frames would keep the grammar alive, in a cycle
                endings[generation.request_id] = Failed(generation.request_id, error)
            if draw.choice.finish_reason and _all_finished(generation):
                endings.setdefault(generation.request_id, generation.totals())
        for request_id in endings:
            self._remove(request_id)
        return [*events, *endings.values()]

    def _advance(self, draw: Draw) -> list[Event]:
        if draw.error:
            raise draw.error
        choice = draw.choice
        if draw.tokens:
            self._scheduler.commit(choice.sequence, draw.tokens, forced=choice.skip_forced())
        if choice.finish_reason:
            self._scheduler.finish(choice.sequence)
        delta = choice.take_delta()
        return [delta] if delta else []


def _all_finished(generation: Generation) -> bool:
    return all(choice.sequence.phase is Phase.FINISHED for choice in generation.choices)
