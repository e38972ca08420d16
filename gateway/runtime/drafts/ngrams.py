"""Guesses the next tokens by copying what followed the latest tokens earlier in the context."""

from gateway.runtime.drafts.budget import LEAST_CHANCE, Guesses

MATCH_LENGTHS = [2, 4, 8, 16, 32]
# How often a guess is right after a match of each length, until the answer itself says otherwise.
# These lie between the rates measured on prose, on source code and on edits of it.
PRIOR_RATES = [0.45, 0.7, 0.8, 0.92, 0.98]
MEMORY = 0.9  # the weight that earlier outcomes keep at each new one

_BREAK = chr(0x10FFFF)  # stands for an image, and parts the prediction from the prompt


def as_characters(tokens: list[int]) -> str:
    """Encode each token as a character: str.rfind is faster than any index built in Python."""
    return "".join([chr(token) if token >= 0 else _BREAK for token in tokens])


class Drafter:
    """Guesses from one answer's context alone, so a request that runs alone repeats exactly."""

    def __init__(self, prompt: str, prediction: str) -> None:
        # The prediction follows a copy of the prompt's end, so that it matches from the start.
        self._text = f"{prompt[-8:]}{prediction}{_BREAK}{prompt}" if prediction else prompt
        self._rates = list(PRIOR_RATES)
        self._level, self._source = self._longest_match()

    def accept(self, token: int) -> None:
        """Learn whether the next guess was right, drafted or not."""
        if self._level >= 0:
            right = self._text[self._source] == chr(token)
            self._rates[self._level] += (1 - MEMORY) * (right - self._rates[self._level])
        self._text += chr(token)
        self._level, self._source = self._longest_match()

    def guess(self, most: int) -> Guesses:
        if self._level < 0:
            return Guesses()
        guesses = self._text[self._source : self._source + most].partition(_BREAK)[0]
        rates: list[float] = []
        chance, level = 1.0, self._level
        while len(rates) < len(guesses) and chance >= LEAST_CHANCE:
            rates.append(self._rates[level])
            chance *= rates[-1]
            # Each right guess makes the match longer.
            if MATCH_LENGTHS[self._level] + len(rates) in MATCH_LENGTHS:
                level += 1
        return Guesses([ord(guess) for guess in guesses[: len(rates)]], rates)

    def _longest_match(self) -> tuple[int, int]:
        """Return the match's index in MATCH_LENGTHS, or -1, and the position after the match."""
        match = (-1, 0)
        for level, length in enumerate(MATCH_LENGTHS):
            at = self._text.rfind(self._text[-length:], 0, -1)
            if at < 0:
                break
            match = (level, at + length)
        return match
