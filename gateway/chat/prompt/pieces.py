"""Cuts a long text into pieces that give the same tokens as the whole.

llama.cpp takes quadratic time over a text's special tokens, and over SentencePiece's byte tokens.
Most of its pre-tokenizers recurse over each character of a word, until the stack overflows.
"""

import re
from collections.abc import Callable, Iterator

from gateway.chat.prompt.markers import Markers

PIECE_CHARACTERS = 1024  # a piece ends at the first seam after so many
MAX_PIECE_CHARACTERS = 4096
LEAD_CHARACTERS = 32

# Lone surrogates, which stand for a special token's first character and for its others.
_FIRST, _OTHER = "\ud800", "\ud801"
_SPECIAL = re.compile(f"{_FIRST}{_OTHER}*")
_WORD_END = rf"(?<=[^\s{_FIRST}{_OTHER}])(?= )|(?<=[^\W_])(?=[\n,.\uff0c\u3002])"
_SEAM = re.compile(f"{_FIRST}|{_WORD_END}")


class Splitter:
    def __init__(
        self,
        specials: list[str],
        tokenize: Callable[[str], list[int]],
        *,
        cuts_words: bool,
        neutral_lead: str,
    ) -> None:
        """With `cuts_words`, a run that has no seam is cut anyway, which may change a token there.

        The `neutral_lead` then goes before the rest, for a tokenizer that would add a space.
        """
        self._specials = Markers(specials)
        self._tokenize = tokenize
        self._cuts_words = cuts_words
        self._neutral_lead = neutral_lead

    def tokens(self, text: str) -> Iterator[list[int]]:
        """Yield each piece's tokens. The end of the piece before it, the lead, gives context."""
        masked = self._masked(text) if len(text) > PIECE_CHARACTERS else text
        start, lead = 0, ""
        while start < len(text):
            end, next_lead = self._seam(text, masked, start)
            repeated = len(self._tokenize(lead)) if lead else 0
            yield self._tokenize(lead + text[start:end])[repeated:]
            start, lead = end, next_lead

    def _masked(self, text: str) -> str:
        """Mask special tokens where llama.cpp finds them: longest first, each from the left."""
        for special in sorted(self._specials.within(text), key=lambda each: -len(each.encode())):
            text = text.replace(special, _FIRST + _OTHER * (len(special) - 1))
        return text

    def _seam(self, text: str, masked: str, start: int) -> tuple[int, str]:
        """Return where the piece ends, and the lead of the next piece."""
        last = min(start + MAX_PIECE_CHARACTERS, len(text)) if self._cuts_words else len(text)
        for seam in _SEAM.finditer(masked, start + PIECE_CHARACTERS, last):
            place = seam.start()
            if special := _SPECIAL.match(masked, place):
                return special.end(), text[place : special.end()]
            lead = text[max(0, place - LEAD_CHARACTERS) : place]
            alone = self._tokenize(lead)
            joined = self._tokenize(lead + text[place : place + LEAD_CHARACTERS])
            if joined[: len(alone)] == alone:  # in a few vocabularies, a token spans words
                return place, lead
        return last, self._neutral_lead
