"""A draft model's guesses for one answer in one step."""

import math
from dataclasses import dataclass, field

from gateway.decoding.choice import Choice
from gateway.errors import GatewayError
from gateway.sampling.distribution import Row, log_normaliser
from gateway.sampling.sampler import Sampler


@dataclass(slots=True)
class Lookahead:
    choice: Choice
    sampler: Sampler
    """A fork of the answer's own: it has the same grammar, penalties and noise at each position.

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
