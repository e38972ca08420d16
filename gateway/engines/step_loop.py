"""Generation for many requests at once. A step is plan, forward, sample, record."""

import secrets
from dataclasses import dataclass
from typing import Protocol

from gateway.chat.vocabulary import Vocabulary
from gateway.engines.adapter import Occupancy
from gateway.engines.choice import Choice
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Event, Failed, Finished
from gateway.sampling.distribution import Row
from gateway.sampling.sampler import Sampler
from gateway.scheduling.plan import Sequence, Share, Span, Truncate
from gateway.scheduling.scheduler import Scheduler


class Model(Protocol):
    def forward(self, spans: list[Span]) -> list[Row]:
        """Logits for the last token of each span that wants them, valid until the next call."""

    def truncate(self, slot: int, length: int) -> None: ...

    def share(self, source: int, target: int, length: int) -> None: ...


@dataclass(slots=True)
class Generation:
    """A request that is ready for the loop."""

    request_id: str
    prompt_tokens: int
    sequences: list[Sequence[Choice]]
    unfinished: int


class StepLoop:
    def __init__(
        self, model: Model, vocabulary: Vocabulary, scheduler: Scheduler[Choice], context: int
    ) -> None:
        self._model = model
        self._vocabulary = vocabulary
        self._scheduler = scheduler
        self._context = context
        self._generations: dict[str, Generation] = {}

    def prepare(self, request: ChatRequest, prompt: list[int]) -> Generation:
        """Build a request's choices. This touches no state of the loop, so any thread may."""
        size = self._vocabulary.size
        if outside := [token for token in request.logit_bias if not 0 <= token < size]:
            message = f"logit_bias names token {outside[0]}, but ids run from 0 to {size - 1}."
            raise GatewayError(message, param="logit_bias")
        room = self._context - len(prompt)
        max_tokens = min(request.max_tokens or room, room)
        seed = secrets.randbits(64) if request.seed is None else request.seed
        sequences = []
        for index in range(request.choices):
            sampler = Sampler(
                request.sampling,
                seed=seed,
                choice=index,
                prompt=prompt,
                logit_bias=request.logit_bias,
                banned=self._vocabulary.end_tokens if request.ignore_eos else (),
            )
            choice = Choice(request, index, sampler, self._vocabulary, max_tokens)
            sequences.append(Sequence(list(prompt), choice))
        return Generation(request.id, len(prompt), sequences, unfinished=len(sequences))

    def submit(self, generation: Generation) -> None:
        self._generations[generation.request_id] = generation
        for sequence in generation.sequences:
            self._scheduler.add(sequence)

    def cancel(self, request_id: str) -> None:
        for sequence in self._generations.pop(request_id).sequences:
            self._scheduler.remove(sequence)

    def occupancy(self) -> Occupancy:
        return Occupancy(len(self._scheduler.running), len(self._scheduler.waiting))

    def step(self) -> list[Event]:
        plan = self._scheduler.plan()
        for edit in plan.edits:
            match edit:
                case Truncate(slot, length):
                    self._model.truncate(slot, length)
                case Share(source, target, length):
                    self._model.share(source, target, length)
        events = []
        for sequence, logits in zip(plan.sampled, self._model.forward(plan.spans), strict=True):
            # Another of its choices may have failed the request earlier in this step.
            if generation := self._generations.get(sequence.owner.request.id):
                events += self._advance(generation, sequence, logits)
        return events

    def _advance(
        self, generation: Generation, sequence: Sequence[Choice], logits: Row
    ) -> list[Event]:
        try:
            token, delta = sequence.owner.advance(logits)
        except GatewayError as error:
            self.cancel(generation.request_id)
            return [Failed(generation.request_id, error)]
        if not delta.finish_reason:
            sequence.tokens.append(token)
            return [delta] if delta.text or delta.logprobs else []

        self._scheduler.remove(sequence)
        generation.unfinished -= 1
        if generation.unfinished:
            return [delta]
        del self._generations[generation.request_id]
        finished = Finished(
            generation.request_id,
            prompt_tokens=generation.prompt_tokens,
            completion_tokens=sum(each.owner.generated for each in generation.sequences),
            cached_tokens=generation.sequences[0].reused or 0,
        )
        return [delta, finished]
