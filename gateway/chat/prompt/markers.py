"""Finds a vocabulary's markers in text, in a time that does not grow with their number."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby


class Markers:
    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = frozenset(markers)
        self.longest = max(map(len, self._markers), default=0)
        tree = _tree(sorted(self._markers)) if self._markers else "(?!)"
        self.whole = re.compile(f"({tree})")
        """Matches the longest marker at a place."""
        self.starts = re.compile(f"(?=({tree})).", re.DOTALL)
        """Matches the first character of each marker, even overlapping. Group 1 is the marker."""

    def count(self, text: str) -> Counter[str]:
        return Counter(self.starts.findall(text))

    def within(self, text: str) -> set[str]:
        """Return every marker in the text, even one that is part of another."""
        longest = set(self.starts.findall(text))
        beginnings = {marker[: end + 1] for marker in longest for end in range(len(marker))}
        return beginnings & self._markers


def _tree(words: list[str]) -> str:
    """Build a trie-shaped pattern from sorted words. Some models have 6,000 markers."""
    if len(words) == 1:
        return re.escape(words[0])
    branches = [
        re.escape(first) + _tree([word[1:] for word in group])
        for first, group in groupby(filter(None, words), key=lambda word: word[0])
    ]
    return f"(?:{'|'.join(branches)}){'' if words[0] else '?'}"
