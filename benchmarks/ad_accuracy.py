"""What the built-in ad filters catch in disguise, and what labels teach a filter."""

import argparse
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
    "reversed": lambda text: "\n".join(f"\u202e{line[::-1]}" for line in text.split("\n")),
    "s p a c e d": " ".join,
    "d.o.t.t.e.d": lambda text: " ".join(map(".".join, text.split())),
}
LARGE_LANGUAGES = ("zh", "en", "ru")
COVER_CHARACTERS = 4000
TAUGHT = builtin.LEFT_OUT[1]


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


def shipped(rows: list[CorpusRow]) -> None:
    cascades = {}
    for source in BUILTINS:
        entry = single_model_config(source, "classifier").entry(None)
        cascades[source] = load_cascade(entry, ClassifierFolder.find(entry, print), print)
    held = [row for row in rows if row.example.lot < builtin.HELD_OUT]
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


def learning(rows: list[CorpusRow], encoder: builtin.RememberingEncoder) -> None:
    """A filter that saw nothing of these sources gets labels from half of each."""
    unseen = [row for row in rows if row.source in TAUGHT]
    fitted = builtin.calibrated(builtin.fit(corpus_lessons(rows), unseen, encoder), 0.3, 0.1)
    teach(builtin.cascades(fitted, encoder, builtin.BAND)[1], unseen)


def teach(cascade: Cascade, rows: list[CorpusRow]) -> None:
    refitter = Refitter(cascade)
    for source in dict.fromkeys(row.source for row in rows):
        own = [row for row in rows if row.source == source]
        Random(0).shuffle(own)
        labelled, tested = own[: len(own) // 2], own[len(own) // 2 :][:1000]
        lessons = {
            "100 labels": labelled[:100],
            "all": labelled[:4000],
            "ads only": [row for row in labelled if row.example.is_ad][:2000],
            "200 normal": [row for row in labelled if not row.example.is_ad][:200],
        }
        results = {"before": flags(cascade, tested)}
        for name, given in lessons.items():
            labels = (Row(row.example.text, row.example.is_ad) for row in given)
            correction = refitter.refit(refitter.read(labels))
            taught = replace(cascade, corrections=(correction,) if correction else ())
            results[name if correction else f"{name} (rejected)"] = flags(taught, tested)
        show("taught", results, by_set)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path, help="the folder that the built-ins are made from")
    parser.add_argument("--retrain", action="store_true", help="also teach a filter new sources")
    arguments = parser.parse_args()
    rows = read_corpus(arguments.public)
    shipped(rows)
    if arguments.retrain:
        learning(rows, builtin.RememberingEncoder())


if __name__ == "__main__":
    main()
