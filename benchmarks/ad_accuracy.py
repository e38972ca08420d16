"""What the built-in ad filters catch, and flag wrongly, at the default threshold."""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from random import Random

from tabulate import tabulate

from filters import build as builtin
from filters.corpus import CorpusRow, corpus_lessons, read_corpus
from gateway.config.file import single_model_config
from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.encoders.second_stage import Frozen
from gateway.engines.classifier.folder import BUILTINS, ClassifierFolder
from gateway.engines.classifier.learning.refit import Refitter
from gateway.engines.classifier.learning.rehearsal import Row
from gateway.engines.classifier.loading import load_cascade

Flags = dict[CorpusRow, bool]

LOOK_ALIKES = str.maketrans("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ")
LATIN_LOOK_ALIKES = {cyrillic: latin for latin, cyrillic in LOOK_ALIKES.items()}
DISGUISES: dict[str, Callable[[str], str]] = {
    "as written": lambda text: text,
    "look-alikes": lambda text: text.translate(
        LATIN_LOOK_ALIKES if any("а" <= letter <= "я" for letter in text) else LOOK_ALIKES
    ),
    "s p a c e d": " ".join,
    "d.o.t.t.e.d": lambda text: " ".join(map(".".join, text.split())),
}
LARGE_LANGUAGES = ("zh", "en", "ru")
COVER_CHARACTERS = 4000


def flags(cascade: Cascade, rows: Iterable[CorpusRow], change: Callable[[str], str] = str) -> Flags:
    return {row: cascade.score(change(row.example.text)) >= DEFAULT_THRESHOLD for row in rows}


def rates(flagged: Flags, rows: list[CorpusRow]) -> str:
    """Of the ads, then of the normal rows."""
    sides = [[flagged[row] for row in rows if row.example.is_ad == side] for side in (True, False)]
    return ", ".join(f"{sum(side) / len(side):.1%}" if side else "-" for side in sides)


def show(title: str, results: dict[str, Flags], group: Callable[[CorpusRow], str]) -> None:
    groups = defaultdict(list)
    for row in next(iter(results.values())):
        groups[group(row)].append(row)
    table = [
        [name, len(rows), *(rates(flagged, rows) for flagged in results.values())]
        for name, rows in groups.items()
    ]
    print(tabulate(table, [title, "rows", *results]), end="\n\n", flush=True)


def by_set(row: CorpusRow) -> str:
    if not row.language:
        return Path(row.example.file).stem
    return row.language if row.language in LARGE_LANGUAGES else "other languages"


def refitted(rows: list[CorpusRow], encoder: builtin.RememberingEncoder) -> dict[str, Cascade]:
    """As the built-ins are made, but sharpened on held-out rows, in place of three more fits."""
    seen = [row for row in rows if row.example.lot >= builtin.HELD_OUT]
    normal = [row for row in rows if row.example.lot < builtin.HELD_OUT and not row.example.is_ad]
    ngrams, head = builtin.fit(corpus_lessons(seen), encoder)
    alone = builtin.logits_of(Cascade(ngrams, None), normal)
    together = builtin.logits_of(Cascade(ngrams, Frozen(encoder, head)), normal)
    ngrams, head = builtin.sharpened_pair(ngrams, head, alone, together)
    both = Cascade(ngrams, Frozen(encoder, head), builtin.BAND)
    return dict(zip(BUILTINS, (Cascade(ngrams, None), both), strict=True))


def shipped(rows: list[CorpusRow]) -> None:
    cascades = {}
    for source in BUILTINS:
        entry = single_model_config(source, "classifier").entry(None)
        cascades[source] = load_cascade(entry, ClassifierFolder.find(entry, print), print)
    held = [row for row in rows if row.example.lot < builtin.HELD_OUT]
    show("held-out rows", {name: flags(each, held) for name, each in cascades.items()}, by_set)

    ads = [row for row in held if row.example.is_ad and row.language in LARGE_LANGUAGES]
    prompts = [r for r in held if r.source == "prompts" and len(r.example.text) > 200]
    chance = Random(0)

    def cover(_: str) -> str:
        return " ".join(row.example.text for row in chance.choices(prompts, k=20))[
            :COVER_CHARACTERS
        ]

    for name, cascade in cascades.items():
        show(name, {key: flags(cascade, ads, change) for key, change in DISGUISES.items()}, by_set)
        long = {
            "behind a long text": flags(cascade, ads[::5], lambda text: f"{cover(text)} {text}"),
            "the long text alone": flags(cascade, ads[::5], cover),
        }
        show(name, long, lambda _: "ads")


def unseen(rows: list[CorpusRow], encoder: builtin.RememberingEncoder) -> None:
    """Each row is scored by filters that saw nothing by its author, and nothing on its topic."""
    authors = sorted({row.author for row in rows} - {""})
    topics = sorted({row.topic for row in rows} - {""})
    results: dict[str, Flags] = {source: {} for source in BUILTINS}
    for fold in range(3):
        by, on = set(authors[fold::3]), set(topics[fold::3])
        seen = [row for row in rows if row.author not in by and row.topic not in on]
        tested = [row for row in rows if row.author in by and row.topic in on]
        for source, cascade in refitted(seen, encoder).items():
            results[source] |= flags(cascade, tested)
    show("unseen author and topic", results, by_set)


def learning(rows: list[CorpusRow], encoder: builtin.RememberingEncoder) -> None:
    """Filters that saw no Cyrillic get 100 Russian labels."""
    cascades = refitted([r for r in rows if not re.search("[а-я]{3}", r.example.text)], encoder)
    russian = [row for row in rows if row.language == "ru"]
    Random(0).shuffle(russian)
    labels = [Row(row.example.text, row.example.is_ad) for row in russian[:100]]
    for source, cascade in cascades.items():
        refitter = Refitter(cascade)
        correction = refitter.refit(refitter.read(labels))
        taught = replace(cascade, corrections=(correction,) if correction else ())
        results = {"before": flags(cascade, russian[100:]), "after": flags(taught, russian[100:])}
        show(source, results, by_set)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path, help="the folder that the built-ins are made from")
    parser.add_argument("--retrain", action="store_true", help="also hold out authors and topics")
    arguments = parser.parse_args()
    rows = read_corpus(arguments.public)
    shipped(rows)
    if arguments.retrain:
        encoder = builtin.RememberingEncoder()
        unseen(rows, encoder)
        learning(rows, encoder)


if __name__ == "__main__":
    main()
