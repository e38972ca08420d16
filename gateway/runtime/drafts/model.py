"""Guesses with a smaller model, for all sequences in one batch, wherever that saves time.

It pays its way from an account of seconds. The steps that its guesses saved go in, with a small
allowance. Its passes come out, and so do the guesses that the real model checked in vain.
"""

import math
from bisect import bisect
from dataclasses import dataclass, field
from time import perf_counter

from gateway.errors import GatewayError
from gateway.runtime.choices.choice import Choice
from gateway.runtime.drafts.budget import DEEPEST, DraftBudget, Guesses, StepCosts
from gateway.runtime.drafts.model_cache import DraftCache
from gateway.runtime.sequence import Sequence
from gateway.sampling.distribution import Row, log_normaliser
from gateway.sampling.sampler import Sampler, sample_batch

CONFIDENCES = [0.1, 0.25, 0.5, 0.75, 0.9]  # the model's own probability of its guess
PRIOR_RATES = [0.3, 0.45, 0.55, 0.7, 0.85, 0.95]
PRIOR_OVERALL = 0.65
RECOVERY = 0.01
ALLOWANCE = 0.015  # of the real model's time: the most that is lost while nothing is gained
STAKE = 3  # steps that the account holds at first
ANSWER_MEMORY, MODEL_MEMORY = 0.93, 0.99
USUAL_LENGTH, LENGTH_MEMORY = 128, 0.8  # of an answer, until some have been seen


@dataclass(slots=True)
class HitRates:
    memory: float
    """The weight that earlier outcomes keep at each new one."""
    overall: float = PRIOR_OVERALL
    """The expected hit rate of a guess that is not yet made."""
    by_confidence: list[float] = field(default_factory=PRIOR_RATES.copy)

    def copy(self, memory: float) -> "HitRates":
        return HitRates(memory, self.overall, list(self.by_confidence))

    def of(self, confidence: float) -> float:
        return self.by_confidence[bisect(CONFIDENCES, confidence)]

    def learn(self, confidence: float, *, right: bool) -> None:
        level = bisect(CONFIDENCES, confidence)
        self.by_confidence[level] += (1 - self.memory) * (right - self.by_confidence[level])
        self.overall += (1 - self.memory) * (right - self.overall)

    def recover(self) -> None:
        """Raise a low rate slowly after a step with no guess: the text may have become easier."""
        self.overall += RECOVERY * max(PRIOR_OVERALL - self.overall, 0)


@dataclass(slots=True)
class Lookahead:
    choice: Choice
    sampler: Sampler
    """A fork of the answer's sampler, with the same grammar, penalties and noise at each position.

    With the same noise, two models draw the same token far more often than by chance.
    """
    room: int
    tokens: list[int] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)

    def take(self, token: int | GatewayError, logits: Row) -> bool:
        """Add a guess, unless the real draw would have no use for the logits after it."""
        if isinstance(token, GatewayError) or token in self.choice.vocabulary.end_tokens:
            return False
        try:
            self.sampler.accept(token)
            grammar = self.sampler.constraint
            # Forced tokens are added between steps. Drawn within one, they might split otherwise.
            if grammar and (grammar.complete or (self.choice.skips_forced and grammar.forced())):
                return False
        except GatewayError:  # if the real draw goes this way, it meets the error itself
            return False
        self.tokens.append(token)
        self.confidences.append(math.exp(float(logits[token]) - log_normaliser(logits)))
        return True


@dataclass(slots=True)
class Outlook:
    """How well the draft model and the n-grams have guessed one answer."""

    rates: HitRates
    copied: int = 0
    """How many tokens n-grams supplied. The model gains nothing there, yet must read them."""


class ModelDrafter:
    def __init__(self, cache: DraftCache, costs: StepCosts, real_costs: StepCosts) -> None:
        self._cache, self._costs = cache, costs
        self._credit = STAKE * real_costs.of(1)
        self._most_credit = self._credit + costs.of(cache.most_unread)
        self._rates = HitRates(MODEL_MEMORY)
        self._usual_length = float(USUAL_LENGTH)
        self._outlooks: dict[Choice, Outlook] = {}
        self._lookaheads: dict[Sequence, Lookahead] = {}
        self.spent = 0.0
        """The seconds that this step's passes are taken to cost."""

    def improve(self, offers: dict[Choice, Guesses], budget: DraftBudget) -> dict[Choice, Guesses]:
        """Improve on the free `offers` with the draft model, for the answers where that pays."""
        self._outlooks = {
            choice: self._outlooks.get(choice) or Outlook(self._rates.copy(ANSWER_MEMORY))
            for choice in offers
        }
        self._cache.follow({choice.sequence for choice in offers})
        self._lookaheads, self.spent = {}, 0
        readings = self._readings(offers, budget)
        if not readings:
            if self._costs.scale > 1:  # or a slow spell would keep it from being timed again
                self._costs = self._costs.rescaled(1, 0.9)
            return offers

        started = perf_counter()
        size, rows = self._cache.read({choice.sequence: n for choice, n in readings.items()})
        self.spent = self._costs.of(size)
        for choice in readings:
            room = min(choice.room, budget.max_uniform_draft or DEEPEST, DEEPEST)
            self._lookaheads[choice.sequence] = Lookahead(choice, choice.sampler.fork(), room)
        improved = self._guess(rows, offers, budget)
        if seconds := perf_counter() - started:
            self._costs = self._costs.rescaled(self.spent, seconds)
        self._credit -= self.spent
        return improved

    def learn(self, choice: Choice, drawn: list[int], *, copied: int) -> None:
        """Update hit rates from the tokens really `drawn`, of which n-grams had `copied`."""
        if not (outlook := self._outlooks.get(choice)):
            return
        outlook.copied += copied
        if lookahead := self._lookaheads.get(choice.sequence):
            guesses = zip(lookahead.tokens, lookahead.confidences, drawn, strict=False)
            for guess, confidence, token in guesses:
                outlook.rates.learn(confidence, right=guess == token)
                self._rates.learn(confidence, right=guess == token)
                if guess != token:
                    break
        else:
            outlook.rates.recover()
        if choice.finish_reason:
            self._usual_length += (1 - LENGTH_MEMORY) * (choice.generated - self._usual_length)

    def earn(self, *, took: float, saved: float) -> None:
        """Credit the account with the seconds `saved`, and an allowance on those a step `took`."""
        self._credit = min(self._credit + ALLOWANCE * took + saved, self._most_credit)

    def _readings(self, offers: dict[Choice, Guesses], budget: DraftBudget) -> dict[Choice, int]:
        """Choose how many tokens of each answer the first pass reads, least unread first.

        The pass takes no longer than a step does, so catching up never stalls a stream.
        """
        cache = self._cache
        wanted = [choice for choice in offers if self._pays(choice, offers[choice], budget)]
        left = self._costs.most_within(budget.costs.of(budget.streams))
        readings, owed = {}, 0
        for choice in sorted(wanted, key=lambda each: cache.unread(each.sequence)):
            owed += cache.unread(choice.sequence)
            if not left or self._costs.of(owed) > self._credit:  # half a reading is of no use
                break
            if cache.reserve(choice.sequence):
                readings[choice] = min(cache.unread(choice.sequence), left)
                left -= readings[choice]
        return readings

    def _pays(self, choice: Choice, offer: Guesses, budget: DraftBudget) -> bool:
        """Return whether the rest of the answer should save more than catching up costs."""
        outlook = self._outlooks[choice]
        rate = outlook.rates.overall
        if not choice.room or (offer.rates and offer.rates[0] >= rate):
            return False
        saving = budget.saving(rate, self._costs)
        if saving <= 0 or not (unread := self._cache.unread(choice.sequence)):
            return False
        most = self._cache.most_unread
        reading = self._costs.of(most) / most
        copied = outlook.copied / choice.generated
        remaining = min(choice.room, max(self._usual_length, choice.generated))
        return remaining * ((1 - copied) * saving - copied * reading) > (unread - 1) * reading

    def _guess(
        self, rows: dict[Sequence, Row], offers: dict[Choice, Guesses], budget: DraftBudget
    ) -> dict[Choice, Guesses]:
        """Draw a guess from each row, and keep extending the guesses while the budget gains."""
        improved, choices = dict(offers), list(offers)
        while rows:
            lookaheads = [self._lookaheads[sequence] for sequence in rows]
            tokens = sample_batch([each.sampler for each in lookaheads], list(rows.values()))
            hopes = {}
            for lookahead, token, logits in zip(lookaheads, tokens, rows.values(), strict=True):
                if not lookahead.take(token, logits):
                    continue
                choice, rates = lookahead.choice, self._outlooks[lookahead.choice].rates
                own = Guesses(list(lookahead.tokens), list(map(rates.of, lookahead.confidences)))
                improved[choice] = own.merged(offers[choice])
                if improved[choice].tokens == own.tokens and len(own.tokens) < lookahead.room:
                    hopes[choices.index(choice)] = rates.overall
            all_rates = [each.rates for each in improved.values()]
            indexes = budget.worth_extending(all_rates, hopes, self._costs, self.spent)
            if not indexes:
                break
            last = {choices[i].sequence: improved[choices[i]].tokens[-1] for i in indexes}
            rows = self._cache.try_guesses(last)
            self.spent += self._costs.of(len(last))
        return improved
