"""The rows that the built-in filters are made from: ours in data/, and the public sets."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from filters import made_up
from gateway.engines.classifier.learning.rehearsal import unmasked
from gateway.moderation.dataset import Example, read_examples
from gateway.moderation.training.lessons import Lesson, lessons

OWN = Path(__file__).parents[1] / "data"
MODEL_WRITTEN, CHINESE = "model-written", "messages-zh"


@dataclass(frozen=True)
class Source:
    weight: float
    ad_weight: float
    wrongly_flagged: float
    """The share of its normal rows that it is tolerable to flag."""


SOURCES = {
    MODEL_WRITTEN: Source(weight=3, ad_weight=1, wrongly_flagged=0.04),
    CHINESE: Source(weight=1.5, ad_weight=0.2, wrongly_flagged=0.007),  # large, and ten years old
    "sms": Source(weight=1, ad_weight=2, wrongly_flagged=0.005),
    "youtube": Source(weight=2, ad_weight=2, wrongly_flagged=0.05),
    "prompts": Source(weight=6, ad_weight=1, wrongly_flagged=0.005),
    "qq-games": Source(weight=3, ad_weight=2, wrongly_flagged=0.015),
    "comments-id": Source(weight=1, ad_weight=2, wrongly_flagged=0.01),
    "sms-th": Source(weight=8, ad_weight=0.25, wrongly_flagged=0.04),
    "posts-en": Source(weight=3, ad_weight=2, wrongly_flagged=0.02),
    "help-chat": Source(weight=2, ad_weight=1, wrongly_flagged=0.005),
    "help-chat-links": Source(weight=3, ad_weight=1, wrongly_flagged=0.025),
    "requests-zh": Source(weight=2, ad_weight=1, wrongly_flagged=0.005),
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


def written_rows() -> list[CorpusRow]:
    rows = []
    for path in sorted((OWN / "ads").glob("*.jsonl")):
        for number, line in enumerate(path.read_text("utf-8").strip().split("\n"), 1):
            record = json.loads(line)
            example = Example(unmasked(record["text"]), record["label"] == "ad", path.name, number)
            about = {key: record[key] for key in ("language", "topic", "author")}
            rows.append(CorpusRow(example, MODEL_WRITTEN, written=record["text"], **about))
    return rows


def read_corpus(public: Path) -> list[CorpusRow]:
    rows = written_rows()
    files = [(name, public / f"{name}.jsonl") for name in SOURCES if name != MODEL_WRITTEN]
    for name, path in [*files, ("prompts", OWN / "everyday-prompts.csv")]:
        for example in read_examples(path).examples:
            if name == CHINESE:  # every digit of it was published as x
                example = replace(example, text=unmasked(example.text, shortest_mask=1))
            rows.append(CorpusRow(example, name))
    return rows


def corpus_lessons(rows: list[CorpusRow]) -> list[Lesson]:
    groups: dict[tuple[str, str, str], list[Example]] = defaultdict(list)
    for row in rows:
        groups[row.source, row.author, row.language].append(row.example)
    material = []
    for (name, _, language), examples in groups.items():
        source = SOURCES[name]
        extra = list(made_up.varied(examples, language))
        extra += made_up.joined_normal(examples) if name == CHINESE else []
        material += lessons(examples + extra, ad_weight=source.ad_weight, weight=source.weight)
    names = [row.example.text for row in rows if row.topic == "names"]
    texts = [*made_up.tables_of_numbers(), *made_up.metadata(names)]
    return material + lessons([Example(text, False, "", 0) for text in texts])
