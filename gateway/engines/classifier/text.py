"""Normalisation and windowing, the same for training and for every route."""

from collections.abc import Callable

import regex

from gateway.unicode import normalised

# In UTF-8 bytes, which track tokens across scripts far better than characters do.
WINDOW, OVERLAP, EDGE = 320, 80, 96

_INVISIBLE = regex.compile(
    r"(?V1)[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cs}\p{Cc}\ufffd]--\s]+"
)
_BRAILLE_BLANK = "\u2800"


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text).replace(_BRAILLE_BLANK, " ")


def normalise(text: str) -> str:
    """That of format 1. Stored weights depend on it, so it never changes."""
    return " ".join(normalised("NFKC", visible(text)).split())


def windows(text: str, normalise: Callable[[str], str] = normalise) -> list[str]:
    """Evenly spaced pieces of the normalised text. Its score is the highest of theirs."""
    data = normalise(text).encode()
    last = max(len(data) - WINDOW, 0)
    steps = -(-last // (WINDOW - OVERLAP))
    starts = [step * last // max(steps, 1) for step in range(steps + 1)] if data else []
    return [data[start : start + WINDOW].decode(errors="ignore").strip() for start in starts]


def edges(pieces: list[str]) -> list[str]:
    """The two ends of a text of several windows. An ad that is stuck on there fills them."""
    ends = [pieces[0].encode()[:EDGE], pieces[-1].encode()[-EDGE:]] if len(pieces) > 1 else []
    return [end.decode(errors="ignore").strip() for end in ends]
