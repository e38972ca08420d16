"""Generation for many requests at once. A step is plan, forward, sample, record."""

from typing import Protocol

from gateway.decoding.choice import Choice
from gateway.decoding.preparation import Generation
from gateway.decoding.text_choice import TextChoice
from gateway.errors import GatewayError
from gateway.neutral.events import Event, Failed, Finished
from gateway.sampling.distribution import Row
from gateway.scheduling.plan import Edit, Sequence, Span
from gateway.scheduling.scheduler import Scheduler


class ModelRunner(Protocol):
    def forward(self, spans: list[Span]) -> list[list[Row]]:
        """The logits that each span wants, valid until the next call."""

    def edit(self, edit: Edit) -> None: ...


class StepLoop:
    def __init__(self, model: ModelRunner, scheduler: Scheduler[Choice]) -> None:
        self._model = model
        self._scheduler = scheduler
        self._generations: dict[str, Generation] = {}

    def submit(self, generation: Generation) -> None:
        self._generations[generation.request_id] = generation
        for sequence in generation.sequences:
            self._scheduler.add(sequence)

    def cancel(self, request_id: str) -> None:
        for sequence in self._generations.pop(request_id).sequences:
            self._scheduler.remove(sequence)

    def step(self) -> list[Event]:
        plan = self._scheduler.plan()
        for edit in plan.before:
            self._model.edit(edit)
        logits = self._model.forward(list(plan.spans.values()))
        for edit in plan.after:
            self._model.edit(edit)
        events: list[Event] = []
        failures = {}
        for sequence, rows in zip(plan.spans, logits, strict=True):
            request_id = sequence.owner.request.id
            rows = _score(sequence, rows)
            try:
                events += self._advance(sequence, rows) if rows else []
            except GatewayError as error:
                failures[request_id] = Failed(request_id, error)
        for request_id in failures:
            self.cancel(request_id)
        return [*events, *failures.values()]

    def _advance(self, sequence: Sequence[Choice], rows: list[Row]) -> list[Event]:
        choice, scheduler = sequence.owner, self._scheduler
        sequence.tokens += choice.draw(rows, sequence.draft)
        if choice.generated:
            scheduler.settle(sequence)
        sequence.tokens += choice.skip_forced()
        delta = choice.take_delta()
        events: list[Event] = [delta] if delta else []
        if not choice.finish_reason:
            sequence.draft = choice.draft(scheduler.limits.drafted, len(scheduler.running))
            return events

        scheduler.remove(sequence)
        generation = self._generations[choice.request.id]
        generation.unfinished -= 1
        if not generation.unfinished:
            events.append(_totals(self._generations.pop(generation.request_id)))
        return events


def _score(sequence: Sequence[Choice], rows: list[Row]) -> list[Row]:
    """Use up the rows that score its prompt. What is left is for the answer."""
    if (start := sequence.unscored) is None or not isinstance(sequence.owner, TextChoice):
        return rows
    end = start + len(rows)
    sequence.owner.score(rows, sequence.tokens[start + 1 : end + 1])
    sequence.unscored = end if end < len(sequence.tokens) else None
    return rows[-1:] if sequence.unscored is None else []


def _totals(generation: Generation) -> Finished:
    choices = [sequence.owner for sequence in generation.sequences]
    return Finished(
        generation.request_id,
        prompt_tokens=generation.prompt_tokens,
        completion_tokens=sum(choice.generated for choice in choices),
        cached_tokens=sum(
            each.reused or 0 for each in generation.sequences[:: choices[0].request.choices]
        ),
        reasoning_tokens=sum(choice.answer.reasoning_tokens for choice in choices),
        accepted_draft_tokens=sum(choice.accepted for choice in choices),
        rejected_draft_tokens=sum(choice.rejected for choice in choices),
    )
