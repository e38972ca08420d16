"""Rebuilds the two built-in filters in place, from data/ and a folder of the public sets."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from filters.corpus import SOURCES, CorpusRow, corpus_lessons, read_corpus
from filters.fit_head import fit_head
from gateway.engines.classifier.cascade import FORMAT, Cascade
from gateway.engines.classifier.encoders.head import Head
from gateway.engines.classifier.encoders.second_stage import Frozen
from gateway.engines.classifier.encoders.sentence_encoder import SentenceEncoder
from gateway.engines.classifier.encoders.sentence_files import SentenceFiles, SentenceSource
from gateway.engines.classifier.folder import BUILTINS, HEAD, NGRAMS, Manifest
from gateway.engines.classifier.learning import rehearsal
from gateway.engines.classifier.learning.refit import BOUNDARY
from gateway.engines.classifier.ngrams import NgramModel, logit_of
from gateway.engines.classifier.traits import BUILTIN_ADS, BUILTIN_MULTILINGUAL
from gateway.engines.cores import usable_cores
from gateway.moderation.training.fit import fit_ngrams
from gateway.moderation.training.lessons import Lesson
from gateway.progress import progress_bars

ENCODER = SentenceSource(
    source="hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
HELD_OUT = 0.15  # of the model-written rows, which check refits
BAND = (0.003, 0.9999)
SHIPPED_ROWS = 500  # to rehearse, and as many to check a refit on
FOLDS = 4
SHARE_OF_ALLOWANCES = 0.7  # that false flags may use up, on average over the sources
NGRAM_SCALE, HEAD_SCALE = 2, 1.5  # so that scores from 0.5 up are few enough to review
LEFT_OUT = [
    ["qq-games", "youtube", "help-chat", "help-chat-links", "sms-th"],
    ["posts-en", "messages-zh", "comments-id"],
    ["sms", "requests-zh", "prompts"],
]

Logits = dict[CorpusRow, float]
Fitted = tuple[NgramModel, Head]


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


def fit(material: list[Lesson], without: list[CorpusRow], encoder: SentenceEncoder) -> Fitted:
    """Fit both stages to the lessons that were not made from these rows."""
    places = {(row.example.file, row.example.row) for row in without}
    seen = [m for m in material if not (m.example and (m.example.file, m.example.row) in places)]
    embeddings = encoder.embed([encoder.encode(lesson.window) for lesson in seen])
    return fit_ngrams(seen), fit_head(np.array(embeddings), seen)


def logits_of(cascade: Cascade, rows: list[CorpusRow]) -> Logits:
    return {row: logit_of(cascade.score(row.example.text)) for row in rows}


def cut_of(logits: Logits) -> float:
    """Return the lowest logit that flags few enough of the sources' normal rows."""
    cuts, used = np.arange(-3, 6, 0.02), []
    for name, source in SOURCES.items():
        normal = [logits[row] for row in logits if row.source == name and not row.example.is_ad]
        used.append((np.array(normal)[:, None] >= cuts).mean(axis=0) / source.wrongly_flagged)
    return float(cuts[np.mean(used, axis=0) <= SHARE_OF_ALLOWANCES][0])


def calibrated(fitted: Fitted, ngram_cut: float, head_cut: float) -> Fitted:
    """Move each stage's cut to the default threshold."""
    ngrams, head = fitted
    shift = BOUNDARY - NGRAM_SCALE * ngram_cut
    weight = head.ngram_weight * HEAD_SCALE / NGRAM_SCALE
    bias = np.asarray(HEAD_SCALE * (head.bias - head_cut) + BOUNDARY - weight * shift, np.float32)
    return (
        replace(
            ngrams, weights=ngrams.weights * NGRAM_SCALE, bias=ngrams.bias * NGRAM_SCALE + shift
        ),
        replace(head, weights=head.weights * HEAD_SCALE, bias=bias, ngram_weight=weight),
    )


def cascades(fitted: Fitted, encoder: SentenceEncoder, band: tuple[float, float]) -> list[Cascade]:
    return [Cascade(fitted[0], None), Cascade(fitted[0], Frozen(encoder, fitted[1]), band)]


def scored(
    trials: list[tuple[Fitted, list[CorpusRow]]],
    encoder: SentenceEncoder,
    band: tuple[float, float],
) -> list[Logits]:
    """Score each trial's unseen rows, by the n-grams alone and by both stages."""
    results: list[Logits] = [{}, {}]
    for fitted, unseen in trials:
        for result, cascade in zip(results, cascades(fitted, encoder, band), strict=True):
            result |= logits_of(cascade, unseen)
    return results


def show(title: str, results: list[Logits]) -> None:
    """Print the share of each source's ads that are caught, and of its other rows flagged."""

    def share(logits: Logits, name: str, is_ad: bool) -> str:
        flags = [
            logits[r] >= BOUNDARY for r in logits if (r.source, r.example.is_ad) == (name, is_ad)
        ]
        return f"{np.mean(flags):.1%}" if flags else "-"

    table = [
        [name, *(f"{share(each, name, True)}, {share(each, name, False)}" for each in results)]
        for name in dict.fromkeys(row.source for row in results[0])
    ]
    print(tabulate(table, [title, *BUILTINS]), end="\n\n", flush=True)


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
    material = corpus_lessons(rows)
    folds = [[r for r in rows if int(r.example.lot * 1000) % FOLDS == n] for n in range(FOLDS)]
    trials = [(fit(material, unseen, encoder), unseen) for unseen in folds]
    cuts = list(map(cut_of, scored(trials, encoder, band=(0, 1))))
    trials = [(calibrated(fitted, *cuts), unseen) for fitted, unseen in trials]
    show("Rows left out", scored(trials, encoder, BAND))
    groups = [[row for row in rows if row.source in names] for names in LEFT_OUT]
    trials = [(calibrated(fit(material, each, encoder), *cuts), each) for each in groups]
    show("Sources left out", scored(trials, encoder, BAND))

    held_out = [row for row in rows if row.written and row.example.lot < HELD_OUT]
    ngrams, head = calibrated(fit(material, held_out, encoder), *cuts)
    first, second = BUILTINS[BUILTIN_ADS], BUILTINS[BUILTIN_MULTILINGUAL]
    ngrams.save(first / NGRAMS)
    head.save(second / HEAD)
    Manifest(version=FORMAT, held_out=0, band=(0, 1)).save(first)
    Manifest(version=FORMAT, held_out=0, band=BAND, sentence_encoder=ENCODER).save(second)
    write_rehearsal(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path, help="has NAME.jsonl for each of corpus.SOURCES")
    build(parser.parse_args().public, RememberingEncoder())
