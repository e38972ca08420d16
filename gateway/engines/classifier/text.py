"""Normalisation and windowing, the same for training and for every route."""

import unicodedata
from collections import Counter
from collections.abc import Callable

import regex

from gateway.unicode import normalised

# In UTF-8 bytes, which track tokens across scripts far better than characters do.
WINDOW, OVERLAP, EDGE = 320, 80, 96
MOST_GROWTH = 0.5  # bytes for each character, on top of one window

_INVISIBLE = regex.compile(
    r"(?V1)[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cs}\p{Cc}\ufffd]--\s]+"
)
_OVERRIDDEN = regex.compile(r"\u202e([^\u202c\n]*+)")
_GRAPHEME = regex.compile(r".\p{M}{0,8}+")
_BRAILLE_BLANK = "\u2800"


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text).replace(_BRAILLE_BLANK, " ")


def as_shown(text: str) -> str:
    """Reverse what follows a right-to-left override, as a screen does."""
    return _OVERRIDDEN.sub(lambda found: "".join(reversed(_GRAPHEME.findall(found[1]))), text)


def normalise(text: str) -> str:
    """Normalise as format 1 does. Stored weights depend on this, so it must never change."""
    return " ".join(normalised("NFKC", visible(text)).split())


def without_expansion(text: str) -> str:
    """Replace the signs that NFKC expands with spaces, if they would make the text much longer.

    One sign can stand for a whole word, so a short text of them could cost as much as a book.
    """
    if text.isascii():
        return text
    counts = Counter(text)
    growth = {sign: _size(unicodedata.normalize("NFKC", sign)) - _size(sign) for sign in counts}
    growing = [sign for sign in growth if growth[sign] > 0]
    if sum(growth[sign] * counts[sign] for sign in growing) <= WINDOW + len(text) * MOST_GROWTH:
        return text
    return text.translate(dict.fromkeys(map(ord, growing), " "))


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def windows(text: str, normalise: Callable[[str], str] = normalise) -> list[str]:
    """Split the normalised text into evenly spaced windows. A text scores as its highest window."""
    data = normalise(text).encode()
    starts = window_starts(len(data), WINDOW, OVERLAP)
    return [data[start : start + WINDOW].decode(errors="ignore").strip() for start in starts]


def window_starts(length: int, size: int, overlap: int) -> list[int]:
    """Return evenly spaced starts for the fewest windows that cover `length` with this overlap."""
    if not length:
        return []
    last = max(length - size, 0)
    steps = -(-last // (size - overlap))
    return [step * last // max(steps, 1) for step in range(steps + 1)]


def edges(pieces: list[str]) -> list[str]:
    """Return both ends of a text of several windows, so that an ad added there is scored alone."""
    ends = [pieces[0].encode()[:EDGE], pieces[-1].encode()[-EDGE:]] if len(pieces) > 1 else []
    return [end.decode(errors="ignore").strip() for end in ends]
