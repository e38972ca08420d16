"""Finds hosts, handles and numbers in a text, and the phrases of an `allow` or `deny` list."""

import ahocorasick
import regex

from gateway.engines.classifier.disguises import undisguise
from gateway.engines.classifier.text import as_shown

# A host starts where no other character of a host stands before it, so the search is linear.
HOST = regex.compile(r"(?<![a-z0-9-])[a-z0-9-]++(?:\.[a-z0-9-]++)++")
_ENDING = regex.compile(r"\.[a-z][a-z0-9-]+$")  # so that 3.14 and e.g are none
_HANDLE_OR_NUMBER = regex.compile(r"@\w{4,}|\d(?:[ -]?\d){6,}")
# Scripts that put no spaces between words have no boundaries to respect.
_JOINED = regex.compile(r"(?V1)[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{2}")
_AS_TYPED = regex.compile(r"^(?:https?://)?(?:\*?\.|www\.)?(?P<rest>[^/]+(?:/.+)?)/?$")
MAX_HOST_PARTS = 16


def is_host(phrase: str) -> bool:
    return hosts(phrase) == {phrase}


def hosts(folded: str) -> set[str]:
    return {host for host in HOST.findall(folded) if _ENDING.search(host[-64:])}


def contacts(folded: str) -> set[str]:
    return hosts(folded) | set(_HANDLE_OR_NUMBER.findall(folded))


def without_contacts(folded: str) -> str:
    found = hosts(folded)
    return _HANDLE_OR_NUMBER.sub(
        " ", HOST.sub(lambda each: each[0] * (each[0] not in found), folded)
    )


def fold(text: str) -> str:
    return undisguise(as_shown(text)).casefold()


class PhraseList:
    def __init__(self, entries: list[str]) -> None:
        self._domains: set[str] = set()
        self._phrases = ahocorasick.Automaton()
        for phrase in filter(None, map(_as_meant, entries)):
            if is_host(phrase):
                self._domains.add(phrase)
            else:
                self._phrases.add_word(phrase, len(phrase))
        self._phrases.make_automaton()

    def __bool__(self) -> bool:
        return bool(self._domains or len(self._phrases))

    def find(self, folded: str) -> list[range]:
        """Find listed phrases as whole words, and listed domains with their subdomains."""
        # An empty automaton refuses to search.
        matches = self._phrases.iter(folded) if len(self._phrases) else ()
        found = [
            range(last + 1 - length, last + 1)
            for last, length in matches
            if not (_splits_a_word(folded, last + 1 - length) or _splits_a_word(folded, last + 1))
        ]
        for host in HOST.finditer(folded) if self._domains else ():
            if self._lists(host[0]):
                found.append(range(*host.span()))
        return sorted(found, key=lambda span: span.start)

    def removed_from(self, text: str, folded: str) -> str | None:
        """Return the text without what is listed, or None if it has nothing that is.

        The rest stays as it was typed, unless a listed phrase was disguised.
        """
        if not (spans := self.find(folded)):
            return None
        lower = text.lower()
        as_typed = self.find(lower) if len(lower) == len(text) else []
        source, spans = (text, as_typed) if len(as_typed) == len(spans) else (folded, spans)
        kept, position = [], 0
        for span in spans:
            kept.append(source[position : span.start])
            position = max(position, span.stop)
        return " ".join([*kept, source[position:]]).strip()

    def _lists(self, host: str) -> bool:
        parts = host.split(".")[-MAX_HOST_PARTS:]
        return any(".".join(parts[start:]) in self._domains for start in range(len(parts)))


def _as_meant(entry: str) -> str:
    """Fold a list entry. A pasted URL becomes its domain, or a phrase if it has a path."""
    phrase = fold(entry)
    address = _AS_TYPED.match(phrase)
    if address and is_host(address["rest"].partition("/")[0]):
        return address["rest"].rstrip("/")
    return phrase


def _splits_a_word(text: str, position: int) -> bool:
    return position > 0 and bool(_JOINED.match(text, position - 1))
