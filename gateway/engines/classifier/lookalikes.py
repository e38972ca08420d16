"""Puts a word that mixes scripts back into one, by Unicode's table of confusable letters."""

from collections import Counter
from functools import cache
from string import ascii_letters

import regex
from confusable_homoglyphs.confusables import confusables_data

# The letters that a look-alike may become.
_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщъыьэюяієї"
_GREEK = "αβγδεζηθικλμνξοπρστυφχψω"
ALPHABETS = {
    "Latin": ascii_letters,
    "Cyrillic": _CYRILLIC + _CYRILLIC.upper(),
    "Greek": _GREEK + _GREEK.upper(),
}

# Chinese and Japanese put Latin letters inside their words, so only alphabets count as mixing.
_SCRIPTS = [*ALPHABETS, "Armenian", "Cherokee", "Coptic", "Lisu", "Canadian_Aboriginal"]
_WORD = regex.compile("[" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + "]+")
_ONE_SCRIPT = regex.compile("|".join(rf"\p{{{script}}}+" for script in _SCRIPTS))
_LETTER = {script: regex.compile(rf"\p{{{script}}}") for script in ALPHABETS}


def fold_lookalikes(text: str) -> str:
    """Fold each mixed-script word into one script. A text with no such word is left as it is."""
    if text.isascii():
        return text
    words = dict.fromkeys(_WORD.findall(text))
    mixed = [word for word in words if not _ONE_SCRIPT.fullmatch(word)]
    if not mixed:
        return text
    of_text = _votes("".join(words))
    folded = {word: word.translate(_into(_script(word, of_text))) for word in mixed}
    if len(mixed) > 1:  # a disguise, in which a short word may have had every letter swapped
        main = _script("", of_text)
        swapped = (word for word in words if word not in folded and not _votes(word))
        folded |= {word: word.translate(_into(main)) for word in swapped}
    return _WORD.sub(lambda found: folded.get(found[0], found[0]), text)


def _script(word: str, of_text: Counter[str]) -> str:
    """Return the script of the word's unambiguous letters, else that of the whole text's."""
    own = _votes(word)
    return max(ALPHABETS, key=lambda script: (own[script], of_text[script]))


def _votes(letters: str) -> Counter[str]:
    votes: Counter[str] = Counter()
    for letter, count in Counter(letters).items():
        if script := _telling_letters().get(letter):
            votes[script] += count
    return votes


@cache
def _telling_letters() -> dict[str, str]:
    """Map each letter that cannot pass for a Latin or Cyrillic one to its script."""
    return {
        letter: script
        for script, alphabet in ALPHABETS.items()
        for letter in alphabet
        if not any(ord(letter) in _into(other) for other in ("Latin", "Cyrillic"))
    }


@cache
def _into(script: str) -> dict[int, str]:
    """Map letters of other scripts to the letters of this script that they look like."""
    table: dict[int, str] = {}
    for letter in ALPHABETS[script]:
        for twin in _twins(letter):
            # One that looks like both I and l is taken for the one of its own case.
            if not _LETTER[script].match(twin) and (
                ord(twin) not in table or twin.isupper() == letter.isupper()
            ):
                table[ord(twin)] = letter
    return table


def _twins(letter: str) -> set[str]:
    """Return the letter's look-alikes: up to two links away, as each links to one prototype."""
    near = {each["c"] for each in confusables_data.get(letter, [])}
    far = {each["c"] for twin in near for each in confusables_data.get(twin, [])}
    return {twin for twin in near | far if len(twin) == 1 and twin.isalpha()}
