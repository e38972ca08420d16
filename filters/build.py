"""Rebuilds the two built-in filters in place, from data/ and a folder of the public sets."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from filters.corpus import SOURCES, CorpusRow, corpus_lessons, read_corpus
from filters.fit_head import fit_head
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.encoders.head import Head
from gateway.engines.classifier.encoders.second_stage import Frozen
from gateway.engines.classifier.encoders.sentence_encoder import SentenceEncoder
from gateway.engines.classifier.encoders.sentence_files import SentenceFiles, SentenceSource
from gateway.engines.classifier.folder import BUILTINS, HEAD, NGRAMS, Manifest
from gateway.engines.classifier.learning import rehearsal
from gateway.engines.classifier.ngrams import NgramModel, logit_of
from gateway.engines.classifier.traits import BUILTIN_ADS, BUILTIN_MULTILINGUAL
from gateway.engines.cores import usable_cores
from gateway.moderation.training.fit import FOLDS, fit_ngrams, sharpened, sharpness
from gateway.moderation.training.lessons import Lesson
from gateway.progress import progress_bars

ENCODER = SentenceSource(
    source="hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
HELD_OUT = 0.15
BAND = (0.001, 0.99999)
SHIPPED_ROWS = 500  # to rehearse, and as many to check a refit on

Logits = dict[CorpusRow, float]


class RememberingEncoder(SentenceEncoder):
    """Every fold reads the same windows."""

    def __init__(self) -> None:
        with progress_bars("encoder") as report:
            super().__init__(SentenceFiles.prepare(ENCODER, report), usable_cores())
        self.known: dict[tuple[int, ...], NDArray[np.float32]] = {}

    def embed(self, windows: list[list[int]]) -> list[NDArray[np.float32]]:
        new = [key for key in dict.fromkeys(map(tuple, windows)) if key not in self.known]
        self.known.update(zip(new, super().embed(list(map(list, new))), strict=True))
        return [self.known[tuple(tokens)] for tokens in windows]


def fit(material: list[Lesson], encoder: SentenceEncoder) -> tuple[NgramModel, Head]:
    embeddings = encoder.embed([encoder.encode(lesson.window) for lesson in material])
    return fit_ngrams(material), fit_head(np.array(embeddings), material)


def fit_sharpened(rows: list[CorpusRow], encoder: SentenceEncoder) -> tuple[NgramModel, Head]:
    """Each is made as sharp as every source's allowance lets it be, on authors it has not seen."""
    authors = sorted({row.author for row in rows})
    folds = [(authors.index(r.author) if r.author else r.example.row) % FOLDS for r in rows]
    alone: Logits = {}
    together: Logits = {}
    for held in range(FOLDS):
        seen = [row for row, fold in zip(rows, folds, strict=True) if fold != held]
        ngrams, head = fit(corpus_lessons(seen), encoder)
        unseen = [row for row, fold in zip(rows, folds, strict=True) if fold == held]
        alone |= logits_of(Cascade(ngrams, None), unseen)
        together |= logits_of(Cascade(ngrams, Frozen(encoder, head)), unseen)
    return sharpened_pair(*fit(corpus_lessons(rows), encoder), alone, together)


def logits_of(cascade: Cascade, rows: list[CorpusRow]) -> Logits:
    return {row: logit_of(cascade.score(row.example.text)) for row in rows}


def sharpened_pair(
    ngrams: NgramModel, head: Head, alone: Logits, together: Logits
) -> tuple[NgramModel, Head]:
    """The logits are of unseen rows: by the n-grams alone, and with the head."""
    of_ngrams, of_head = sharpness(_cut(alone)), np.float32(sharpness(_cut(together)))
    head = replace(
        head,
        weights=head.weights * of_head,
        bias=head.bias * of_head,
        ngram_weight=head.ngram_weight * of_head / np.float32(of_ngrams),
    )
    return sharpened(ngrams, of_ngrams), head


def _cut(logits: Logits) -> float:
    cuts = []
    for name, source in SOURCES.items():
        normal = [logits[row] for row in logits if row.source == name and not row.example.is_ad]
        cuts.append(float(np.quantile(normal, 1 - source.wrongly_flagged)))
    print(
        "The logit at each source's allowance:",
        dict(zip(SOURCES, np.round(cuts, 2).tolist(), strict=True)),
    )
    return max(cuts)


def write_rehearsal(rows: list[CorpusRow]) -> None:
    lines = []
    for held_out in (False, True):
        side = [row for row in rows if row.written and (row.example.lot < HELD_OUT) == held_out]
        for row in Random(0).sample(side, SHIPPED_ROWS):
            label = "ad" if row.example.is_ad else "normal"
            record = {"text": row.written, "label": label, "held_out": held_out}
            lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    rehearsal.ROWS.write_text("".join(lines), "utf-8")


def build(public: Path, encoder: SentenceEncoder) -> None:
    rows = read_corpus(public)
    ngrams, head = fit_sharpened([row for row in rows if row.example.lot >= HELD_OUT], encoder)
    first, second = BUILTINS[BUILTIN_ADS], BUILTINS[BUILTIN_MULTILINGUAL]
    ngrams.save(first / NGRAMS)
    head.save(second / HEAD)
    Manifest(version=2, held_out=HELD_OUT, band=(0, 1)).save(first)
    Manifest(version=2, held_out=HELD_OUT, band=BAND, sentence_encoder=ENCODER).save(second)
    write_rehearsal(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "public", type=Path, help="has messages-zh, sms, youtube and prompts .jsonl"
    )
    build(parser.parse_args().public, RememberingEncoder())
