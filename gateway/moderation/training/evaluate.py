"""How well a classifier does on labelled texts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

from gateway.config.entry import ModelEntry
from gateway.config.settings import DEFAULT_THRESHOLD
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.loading import load_cascade
from gateway.errors import GatewayError
from gateway.moderation.dataset import Example
from gateway.progress import Report

THRESHOLDS = [0.5, 0.7, DEFAULT_THRESHOLD, 0.99]
MISTAKES_SHOWN = 10

Scores = list[tuple[Example, float]]


def score_all(cascade: Cascade, texts: list[str], name: str) -> list[float]:
    return list(map(cascade.score, tqdm(texts, f"scoring with {name}", leave=False, disable=None)))


def evaluation(
    entry: ModelEntry, examples: list[Example], report: Report, *, held_out: bool
) -> Iterator[str]:
    """Yield the evaluation report, a table at a time."""
    folder = ClassifierFolder.find(entry, report)
    if held_out:
        share = folder.manifest.held_out if folder.manifest else 0
        if not (examples := [example for example in examples if example.lot < share]):
            raise GatewayError(f"the training of {entry.source} kept back none of these rows")
    served = load_cascade(entry, folder, report)
    paths = {}
    if served.encoder and folder.has_checkpoint:
        exact = load_cascade(entry, folder, report, int8=False)
        paths = {"fp32": replace(exact, ngrams=None), "int8": replace(served, ngrams=None)}
    if served.encoder and served.ngrams:
        paths["n-grams"] = replace(served, encoder=None)
    if served.ngrams or not paths:
        paths["as served"] = served
    texts = [example.text for example in examples]
    results = {
        name: list(zip(examples, score_all(cascade, texts, name), strict=True))
        for name, cascade in paths.items()
    }
    final = list(results.values())[-1]
    yield f"{len(examples)} texts, of which {sum(each.is_ad for each in examples)} are ads."
    yield _table(
        ["scores", "threshold"],
        [[name, t, *_rates(scores, t)] for name, scores in results.items() for t in THRESHOLDS],
    )
    files = dict.fromkeys(example.file for example in examples)
    yield _table(
        ["file", "scores", "threshold"],
        [
            [
                Path(file).name,
                name,
                t,
                *_rates([each for each in scores if each[0].file == file], t),
            ]
            for file in files
            for name, scores in results.items()
            for t in (0.5, DEFAULT_THRESHOLD)
        ],
    )
    if served.encoder and "fp32" in results:
        pairs = zip(results["fp32"], results["int8"], strict=True)
        changed = sum((exact > 0.5) != (rounded > 0.5) for (_, exact), (_, rounded) in pairs)
        yield f"int8 changes {changed} verdicts; {served.encoder.float_layers} layers are in float."
    if served.encoder and served.ngrams:
        settled = sum(not served.triage(text)[1] for text in texts)
        yield f"The n-grams settle {settled / len(examples):.1%}, outside the band {served.band}."
    yield _mistakes(final)


def _rates(scores: Scores, threshold: float) -> list[float | None]:
    ads = [score >= threshold for example, score in scores if example.is_ad]
    normal = [score >= threshold for example, score in scores if not example.is_ad]
    caught, wronged = sum(ads), sum(normal)
    shares = [
        (caught + len(normal) - wronged, len(scores)),
        (caught, caught + wronged),
        (caught, len(ads)),
        (wronged, len(normal)),
    ]
    return [part / whole if whole else None for part, whole in shares]


def _table(keys: list[str], rows: list[list[object]]) -> str:
    headers = [*keys, "accuracy", "precision", "recall", "false-positive rate"]
    return tabulate(rows, headers, floatfmt=".3f", missingval="-")


def _mistakes(scores: Scores) -> str:
    wrong = [(example, score) for example, score in scores if (score >= 0.5) != example.is_ad]
    wrong.sort(key=lambda each: -abs(each[1] - each[0].is_ad))
    rows = [
        [
            f"{Path(each.file).name}:{each.row}",
            "ad" if each.is_ad else "normal",
            score,
            repr(each.text[:70]),
        ]
        for each, score in wrong[:MISTAKES_SHOWN]
    ]
    return tabulate(rows, ["worst mistakes", "label", "score", "text"], floatfmt=".3f")
