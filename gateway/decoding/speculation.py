"""Guesses tokens before a forward pass, and draws after it, for the whole batch.

A guess is never trusted: each position is drawn as it would be without one. A right guess only
means that the next position's logits are already there.
"""

from dataclasses import dataclass, field

from gateway.decoding.choice import Choice
from gateway.errors import GatewayError
from gateway.sampling.distribution import Row
from gateway.sampling.sampler import sample_batch


def propose(choices: list[Choice], most: int, streams: int) -> list[list[int]]:
    """Up to `most` guesses for each choice, in a step that so many streams share."""
    drafts = []
    for choice in choices:
        length = min(most, choice.max_tokens - choice.generated - 1)
        if choice.certain:
            drafts.append(choice.certain[:length])
        else:
            drafts.append(choice.drafter.draft(length, streams) if choice.drafter else [])
    return drafts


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
        """Whether it has a row that follows the tokens really drawn."""
        count = len(self.tokens)
        if self.error or self.choice.finish_reason or count == len(self.rows):
            return False
        return self.tokens == self.draft[:count]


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
        draw.choice.count_guesses(right=right, wrong=len(checked) - right)


def _record(draw: Draw, token: int, logits: Row) -> None:
    try:
        draw.choice.record(token, logits)
    except GatewayError as error:
        draw.error = error
    draw.tokens.append(token)
