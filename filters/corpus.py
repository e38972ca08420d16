"""The rows that the built-in filters are made from: ours in data/, and four public sets."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from gateway.engines.classifier.learning.rehearsal import unmasked
from gateway.engines.classifier.text import WINDOW
from gateway.moderation.dataset import Example, read_examples
from gateway.moderation.training.lessons import Lesson, lessons

OWN = Path(__file__).parents[1] / "data"
MODEL_WRITTEN, CHINESE = "model-written", "messages-zh"


@dataclass(frozen=True)
class Source:
    weight: float
    ad_weight: float
    wrongly_flagged: float
    """The share of its normal rows that may reach the default threshold."""


SOURCES = {
    MODEL_WRITTEN: Source(weight=3, ad_weight=1, wrongly_flagged=0.04),
    CHINESE: Source(weight=1, ad_weight=0.3, wrongly_flagged=0.007),  # large, and ten years old
    "sms": Source(weight=1, ad_weight=2, wrongly_flagged=0.005),
    "youtube": Source(weight=2, ad_weight=2, wrongly_flagged=0.05),
    "prompts": Source(weight=4, ad_weight=1, wrongly_flagged=0.008),
}


@dataclass(frozen=True)
class CorpusRow:
    example: Example
    source: str
    written: str = ""
    """A model-written row's text as its file has it, with its masks."""
    language: str = ""
    topic: str = ""
    author: str = ""


def read_corpus(public: Path) -> list[CorpusRow]:
    rows = []
    for path in sorted((OWN / "ads").glob("*.jsonl")):
        for number, line in enumerate(path.read_text("utf-8").strip().split("\n"), 1):
            record = json.loads(line)
            example = Example(unmasked(record["text"]), record["label"] == "ad", path.name, number)
            about = {key: record[key] for key in ("language", "topic", "author")}
            rows.append(CorpusRow(example, MODEL_WRITTEN, written=record["text"], **about))
    files = [(name, public / f"{name}.jsonl") for name in SOURCES if name != MODEL_WRITTEN]
    for name, path in [*files, ("prompts", OWN / "everyday-prompts.csv")]:
        for example in read_examples(path).examples:
            if name == CHINESE:  # every digit of it was published as x
                example = replace(example, text=unmasked(example.text, shortest_mask=1))
            rows.append(CorpusRow(example, name))
    return rows


def corpus_lessons(rows: list[CorpusRow]) -> list[Lesson]:
    groups: dict[tuple[str, str], list[Example]] = defaultdict(list)
    for row in rows:
        groups[row.source, row.author].append(row.example)
    material = []
    for (name, _), examples in groups.items():
        source = SOURCES[name]
        extra = _joined_normal(examples) if name == CHINESE else []
        material += lessons(examples + extra, ad_weight=source.ad_weight, weight=source.weight)
    return material + _tables_of_numbers()


def _tables_of_numbers() -> list[Lesson]:
    """Nearly every long number in the rows is an ad's contact, but users paste data too."""
    chance = Random(0)

    def number() -> str:
        whole = str(chance.randrange(10 ** chance.randint(1, 14)))
        return chance.choice(
            [whole, whole, f"{chance.gauss(0, 9):.7f}", f"{chance.getrandbits(64):x}"]
        )

    def table() -> str:
        separator = chance.choice([" ", ", ", " | ", " - ", ":"])
        return separator.join(number() for _ in range(chance.randint(4, 24)))[:WINDOW]

    return [Lesson(table(), is_ad=False) for _ in range(200)]


def _joined_normal(examples: list[Example]) -> list[Example]:
    """Its ads are long and its normal rows short, so length and commas would pass for an ad."""
    chance = Random(0)
    normal = [example for example in examples if not example.is_ad]
    joined = []
    for first in normal[::5]:
        parts = [first, *chance.choices(normal, k=chance.randint(1, 4))]
        joined.append(
            replace(first, text="，".join(part.text for part in parts) + chance.choice("。！"))
        )
    return joined
