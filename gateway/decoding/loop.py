"""Generation for many requests at once. A step is plan, forward, sample, commit."""

import time
from collections import OrderedDict
from typing import Protocol

from gateway.decoding.choice import Choice
from gateway.decoding.generation import Generation
from gateway.decoding.speculation import Draw, draw_tokens, propose
from gateway.errors import GatewayError, queue_timeout
from gateway.neutral.events import Event, Failed
from gateway.sampling.distribution import Row
from gateway.scheduling.plan import Edit, Plan, Span
from gateway.scheduling.scheduler import Drafts, Scheduler
from gateway.scheduling.sequence import Phase, Sequence


class ModelRunner(Protocol):
    def forward(self, spans: list[Span]) -> list[list[Row]]:
        """The logits that each span wants, valid until the next call."""

    def edit(self, edit: Edit) -> None: ...


class StepLoop:
    def __init__(self, model: ModelRunner, scheduler: Scheduler) -> None:
        self._model = model
        self._scheduler = scheduler
        self._generations: dict[str, Generation] = {}
        self._choices: dict[Sequence, Choice] = {}
        self._deadlines: OrderedDict[str, tuple[float, float]] = OrderedDict()
        """For each request that may not have begun, oldest first: when it came, and may wait."""

    def submit(self, generation: Generation) -> None:
        self._generations[generation.request_id] = generation
        if seconds := generation.choices[0].request.queue_seconds:
            self._deadlines[generation.request_id] = time.monotonic(), seconds
        for choice in generation.choices:
            self._choices[choice.sequence] = choice
            self._scheduler.add(choice.sequence)

    def cancel(self, request_id: str) -> None:
        self._deadlines.pop(request_id, None)
        for choice in self._generations.pop(request_id).choices:
            self._scheduler.finish(choice.sequence)
            del self._choices[choice.sequence]

    def step(self) -> list[Event]:
        drafts = self._propose()
        plan = self._scheduler.plan(drafts)
        logits = self._forward(plan)
        draws = self._sample(logits, drafts)
        return self._commit(draws) + self._expire()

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
        drafts = propose(choices, most=scheduler.limits.drafted, streams=len(scheduler.running))
        return dict(zip(decoding, drafts, strict=True))

    def _forward(self, plan: Plan) -> dict[Sequence, list[Row]]:
        for edit in plan.before:
            self._model.edit(edit)
        logits = self._model.forward(list(plan.spans.values()))
        for edit in plan.after:
            self._model.edit(edit)
        return dict(zip(plan.spans, logits, strict=True))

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
                endings[generation.request_id] = Failed(generation.request_id, error)
            if draw.choice.finish_reason and _all_finished(generation):
                endings.setdefault(generation.request_id, generation.totals())
        for request_id in endings:
            self.cancel(request_id)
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
