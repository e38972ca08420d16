"""Lists the traits that nearly only one class of the model-written rows has.

A harmless trait in this list is a gap, which a filter would learn as a rule.
"""

from collections import Counter

import regex
from tabulate import tabulate

from filters.corpus import written_rows

FEWEST_ROWS, LOPSIDED = 12, 0.93
FORMS = {
    "a link": r"https?://|\.(?:com|me|cn|ru|net)\b",
    "a mention": r"@\w",
    "a long number": r"\d{6}",
    "a price": r"[$€£¥₽]|\d(?:元|块|р\b)",
    "an emoji": r"\p{Emoji_Presentation}",
    "several lines": r"\n.*\n",
    "an exclamation": r"[!！]",
    "a full stop at the end": r"[.。]$",
    "brackets at the start": r"^[\[【]",
    "over 300 characters": r"(?s)^.{300}",
}
_OPENING = regex.compile(r"^\W*(\p{Han}{2}|\p{L}+)")


def traits(text: str) -> set[str]:
    found = {name for name, pattern in FORMS.items() if regex.search(pattern, text)}
    opening = _OPENING.match(text)
    return found | ({f"opens with {opening[1].casefold()}"} if opening else set())


def main() -> None:
    in_ads: Counter[str] = Counter()
    in_all: Counter[str] = Counter()
    for row in written_rows():
        found = traits(row.example.text)
        in_all.update(found)
        in_ads.update(found if row.example.is_ad else ())
    table = [
        [trait, count, f"{in_ads[trait] / count:.0%}"]
        for trait, count in in_all.most_common()
        if trait in FORMS
        or (count >= FEWEST_ROWS and not 1 - LOPSIDED < in_ads[trait] / count < LOPSIDED)
    ]
    print(tabulate(table, ["Trait", "Rows", "Ads"]))


if __name__ == "__main__":
    main()
