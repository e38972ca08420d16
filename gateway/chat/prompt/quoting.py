"""Keeps a client's text from making a marker, alone or with the characters around it.

A marker with a CUT inside is text: the prompt is cut there, so no tokenizer sees it whole. A typed
marker gets one before the template runs. One that appears only in the rendered prompt is found by
rendering again, with a CUT at each place where a client's text could be part of a marker.
"""

import re
from collections.abc import Callable, Collection
from itertools import accumulate

from gateway.chat.prompt.markers import Markers
from gateway.chat.vocabulary import Vocabulary

# Lone surrogates, which no valid text holds.
CUT = "\udfff"
IMAGE = "\udffe"
NOTHING = CUT  # the text of an empty turn, for a template that refuses one
_ESCAPED_CUT = r"\udfff"  # as Python prints it within a list, and as JSON in ASCII does


class Quoter:
    """Cuts the markers that a client typed whole. All other text stays as it is."""

    def __init__(self, vocabulary: Vocabulary, reserved: Collection[str] = ()) -> None:
        """Treat the `reserved` markers as control markers, whatever the vocabulary calls them."""
        self._normalise = vocabulary.normalise
        framing = [marker for marker in vocabulary.text_markers if marker in reserved]
        self._control = Markers(vocabulary.control_markers + framing)
        self.text_markers = Markers(set(vocabulary.text_markers).difference(framing))
        self.markers = Markers(vocabulary.control_markers + vocabulary.text_markers)

    def quote(self, text: str, from_model: bool) -> str:
        """Put a CUT in each of the text's markers.

        Text `from_model` keeps its text markers, since templates look for its earlier <think>.
        """
        markers = self._control if from_model else self.markers
        return markers.starts.sub(rf"\g<0>{CUT}", self._normalise(text))


Quote = Callable[[str, bool], str]


class _Fence:
    """Quotes text, and also cuts it wherever it could supply a character of one of the markers."""

    def __init__(self, quoter: Quoter, markers: Collection[str]) -> None:
        self._quoter = quoter
        self._firsts = {marker[0] for marker in markers}
        self._lasts = {marker[-1] for marker in markers}
        self._middles = IMAGE.join(marker[1:-1] for marker in markers)
        self.used = False

    def quote(self, text: str, from_model: bool) -> str:
        quoted = self._quoter.quote(text, from_model)
        parts = self._quoter.text_markers.whole.split(quoted) if from_model else [quoted]
        parts[::2] = map(self._fenced, parts[::2])
        fenced = "".join(parts)
        self.used |= fenced != quoted
        return fenced

    def _fenced(self, text: str) -> str:
        core = text.strip()
        if core and IMAGE not in core and core in self._middles:  # as in `<{{ key }}>`
            text = text.replace(core, core + CUT)
        for first in self._firsts:
            text = text.replace(first, first + CUT)
        for last in self._lasts:
            text = text.replace(last, CUT + last)
        return text


def quoted_prompt(quoter: Quoter, prepare: Callable[[Quote], Callable[[], str]]) -> str:
    """Render the prompt, with a CUT in each marker that a client's text is part of.

    `prepare` passes the client's texts through a function, and returns what renders them.
    """
    markers = quoter.markers
    prompt = _unescaped(prepare(quoter.quote)(), markers)
    found = markers.count(prompt)
    fence = _Fence(quoter, found)
    render_fenced = prepare(fence.quote)
    if not fence.used:
        return prompt
    fenced = render_fenced()
    if not found - markers.count(fenced):
        return prompt
    if _ESCAPED_CUT not in prompt:
        fenced = fenced.replace(_ESCAPED_CUT, CUT)
    return _with_needed_cuts(fenced, markers)


def as_typed(text: str) -> str:
    """Undo quoting, such as for an error that repeats quoted text."""
    return text.replace(CUT, "").replace(_ESCAPED_CUT, "").replace(IMAGE, "")


def _unescaped(prompt: str, markers: Markers) -> str:
    """Restore the cuts in typed markers that the template printed as escapes."""

    def restore(escape: re.Match[str]) -> str:
        joined = escape[1] + prompt[escape.end() : escape.end() + markers.longest]
        return escape[1] + CUT if markers.whole.match(joined) else escape[0]

    if _ESCAPED_CUT not in prompt:
        return prompt
    return re.sub(f"(.){re.escape(_ESCAPED_CUT)}", restore, prompt)


def _with_needed_cuts(fenced: str, markers: Markers) -> str:
    """Keep one cut in each cut marker, after its first character. Others would change tokens."""
    parts = fenced.split(CUT)
    cuts = set(accumulate(map(len, parts)))

    def cut(start: re.Match[str]) -> str:
        inside = range(start.start() + 1, start.end(1))
        return start[0] if cuts.isdisjoint(inside) else start[0] + CUT

    return markers.starts.sub(cut, "".join(parts))
