"""Guesses the next tokens from where the context has had the last ones before."""

from bisect import bisect_left
from dataclasses import dataclass

MATCH_LENGTHS = [2, 4, 8, 16, 32]
# How often a guess is right after a match of each length, until the answer itself says otherwise.
# These lie between the rates measured on prose, on source code and on edits of it.
PRIOR_RATES = [0.45, 0.7, 0.8, 0.92, 0.98]
MEMORY = 0.9  # the weight that earlier outcomes keep at each new one
MARGIN = 1.1  # the expected gain below which a draft is not worth its risk

_BREAK = chr(0x10FFFF)  # stands for an image, and parts the prediction from the prompt


@dataclass(frozen=True)
class StepCosts:
    """Seconds for a step of so many tokens, measured once as the model loads."""

    sizes: list[int]
    seconds: list[float]

    def of(self, tokens: int) -> float:
        high = min(max(bisect_left(self.sizes, tokens), 1), len(self.sizes) - 1)
        left, right = self.sizes[high - 1], self.sizes[high]
        less, more = self.seconds[high - 1], self.seconds[high]
        return less + (more - less) * (tokens - left) / (right - left)


def as_characters(tokens: list[int]) -> str:
    """One character a token, because str.rfind is a faster index than any built in Python."""
    return "".join([chr(token) if token >= 0 else _BREAK for token in tokens])


class Drafter:
    """Its choices depend on one answer alone, so a request that runs alone repeats exactly."""

    def __init__(self, prompt: str, prediction: str, costs: StepCosts) -> None:
        # The prediction follows a copy of the prompt's end, so that it matches from the start.
        self._text = f"{prompt[-8:]}{prediction}{_BREAK}{prompt}" if prediction else prompt
        self._costs = costs
        self._rates = list(PRIOR_RATES)
        self._level, self._source = self._longest_match()

    def accept(self, token: int) -> None:
        """Learn whether the next guess was right, drafted or not."""
        if self._level >= 0:
            right = self._text[self._source] == chr(token)
            self._rates[self._level] += (1 - MEMORY) * (right - self._rates[self._level])
        self._text += chr(token)
        self._level, self._source = self._longest_match()

    def draft(self, most: int, streams: int) -> list[int]:
        """The guesses that give the most tokens a second, in a step shared by so many streams."""
        if self._level < 0:
            return []
        guesses = self._text[self._source : self._source + most].partition(_BREAK)[0]
        best, best_speed = 0, MARGIN ** (1 / streams) * streams / self._costs.of(streams)
        chance, expected, level = 1.0, float(streams), self._level
        for size in range(1, len(guesses) + 1):
            chance *= self._rates[level]
            expected += chance
            # Kernels work in tiles, so a size between two measured ones can cost more than both.
            fits = streams + size in self._costs.sizes or size == len(guesses)
            if fits and (speed := expected / self._costs.of(streams + size)) > best_speed:
                best, best_speed = size, speed
            # Each right guess makes the match longer.
            if MATCH_LENGTHS[self._level] + size in MATCH_LENGTHS:
                level = MATCH_LENGTHS.index(MATCH_LENGTHS[self._level] + size)
        return [ord(guess) for guess in guesses[:best]]

    def _longest_match(self) -> tuple[int, int]:
        """The index of its length, or -1; and where the text went on after it."""
        match = (-1, 0)
        for level, length in enumerate(MATCH_LENGTHS):
            at = self._text.rfind(self._text[-length:], 0, -1)
            if at < 0:
                break
            match = (level, at + length)
        return match
