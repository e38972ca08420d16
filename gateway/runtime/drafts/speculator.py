"""Guesses tokens before a forward pass, and draws after it, for the whole batch.

A guess is never trusted: each position is drawn as it would be without one. A right guess only
means that the next position's logits are already there.
"""

from dataclasses import dataclass, field, replace
from time import perf_counter

from gateway.errors import GatewayError
from gateway.runtime.choices.choice import Choice
from gateway.runtime.drafts.budget import DraftBudget, Guesses, StepCosts
from gateway.runtime.drafts.model import ModelDrafter
from gateway.runtime.kv.radix_tree import common_length
from gateway.runtime.scheduling.limits import StepLimits
from gateway.sampling.distribution import Row
from gateway.sampling.sampler import sample_batch

PADDING = 0  # fills up a draft that must be as long as the others. Any token would do


@dataclass(slots=True)
class Draw:
    """One choice's part in a step: its logits, the guesses between them, and what came of it."""

    choice: Choice
    rows: list[Row]
    draft: list[int]
    tokens: list[int] = field(default_factory=list)
    error: GatewayError | None = None

    @property
    def goes_on(self) -> bool:
        """Whether another token can be drawn: all guesses so far were right, and a row is left."""
        count = len(self.tokens)
        if self.error or self.choice.finish_reason or count == len(self.rows):
            return False
        return self.tokens == self.draft[:count] and not self.choice.must_stop_thinking


class Speculator:
    """Gathers each step's guesses from n-grams and a draft model, and keeps those that pay.

    Without `costs`, only forced tokens are drafted. Without a `model`, no clock is read, so a
    request that runs alone repeats exactly.
    """

    def __init__(
        self, limits: StepLimits, costs: StepCosts | None = None, model: ModelDrafter | None = None
    ) -> None:
        self._limits, self._costs, self._model = limits, costs, model
        self._without_model: dict[Choice, list[int]] = {}
        """The drafts that this step would have had. The model is paid only for doing better."""
        self._proposed_at = 0.0

    def propose(self, choices: list[Choice], streams: int) -> list[list[int]]:
        """Return a draft for each decoding choice, in a step that `streams` sequences share."""
        limits = self._limits
        if limits.max_uniform_draft and len(choices) < streams:
            # The scheduler would drop every draft.
            offers = dict.fromkeys(choices, Guesses())
            most = 0
        else:
            offers = {choice: self._free_guesses(choice) for choice in choices}
            most = limits.max_draft_tokens
        if not self._costs:
            return [offer.tokens for offer in offers.values()]
        context = sum(len(choice.sequence.tokens) for choice in choices) / max(len(choices), 1)
        self._costs = replace(self._costs, context=context)
        budget = DraftBudget(self._costs, max(streams, 1), most, limits.max_uniform_draft)
        drafts = self._without_model = _allotted(offers, budget)
        if self._model:
            improved = self._model.improve(offers, budget)
            if improved != offers:
                drafts = _allotted(improved, budget, self._model.spent)
            self._proposed_at = perf_counter()
        return list(drafts.values())

    def learn(self, draws: list[Draw], size: int) -> None:
        """Update the costs and the draft model from a step of `size` tokens and its draws."""
        if not (self._model and self._costs and size):
            return
        seconds = perf_counter() - self._proposed_at
        if seconds and size == sum(len(draw.rows) for draw in draws):  # it read no prompt
            self._costs = self._costs.rescaled(self._costs.of(size), seconds)
        draws = [draw for draw in draws if draw.tokens and draw.choice in self._without_model]
        copied = [common_length(self._without_model[each.choice], each.tokens) for each in draws]
        for draw, count in zip(draws, copied, strict=True):
            self._model.learn(draw.choice, draw.tokens, copied=count)
        saved = self._saved(draws, sum(copied), size) if self._model.spent and draws else 0
        self._model.earn(took=self._costs.of(size), saved=saved)

    def _saved(self, draws: list[Draw], copied: int, size: int) -> float:
        """Return the seconds that the draft model saved on these tokens, which may be negative."""
        assert self._costs
        checked = sum(len(draw.rows) - 1 for draw in draws)
        otherwise = sum(len(self._without_model[draw.choice]) for draw in draws)
        seconds_a_token = self._costs.of(len(draws) + otherwise) / (len(draws) + copied)
        gained = sum(len(draw.tokens) for draw in draws) - len(draws) - copied
        dearer = self._costs.of(size) - self._costs.of(size - checked + otherwise)
        return gained * seconds_a_token - dearer

    def _free_guesses(self, choice: Choice) -> Guesses:
        most = min(self._limits.max_uniform_draft or self._limits.max_draft_tokens, choice.room)
        if certain := choice.certain[:most]:
            return Guesses(certain, [1.0] * len(certain))
        return choice.drafter.guess(most) if choice.drafter else Guesses()


def _allotted(
    offers: dict[Choice, Guesses], budget: DraftBudget, spent: float = 0
) -> dict[Choice, list[int]]:
    lengths = budget.allot([offer.rates for offer in offers.values()], spent).lengths
    return {
        choice: offer.tokens[:length] + [PADDING] * (length - len(offer.tokens))
        for (choice, offer), length in zip(offers.items(), lengths, strict=True)
    }


def draw_tokens(draws: list[Draw]) -> None:
    """Draw each choice's first position, then the second of those that guessed right, and so on."""
    while pending := [draw for draw in draws if draw.goes_on]:
        rows = [draw.rows[len(draw.tokens)] for draw in pending]
        results = sample_batch([draw.choice.sampler for draw in pending], rows)
        for draw, logits, result in zip(pending, rows, results, strict=True):
            if isinstance(result, GatewayError):
                draw.error = result
            else:
                _record(draw, result, logits)
    for draw in draws:
        checked = draw.draft[: max(len(draw.rows) - 1, 0)]
        right = sum(token == guess for token, guess in zip(draw.tokens, checked, strict=False))
        draw.choice.accepted += right
        draw.choice.rejected += len(checked) - right


def _record(draw: Draw, token: int, logits: Row) -> None:
    try:
        draw.choice.record(token, logits)
    except GatewayError as error:
        draw.error = error.with_traceback(None)
    draw.tokens.append(token)
