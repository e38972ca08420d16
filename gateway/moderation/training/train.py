"""From labelled texts to a folder that models.json can name."""

import shutil
from pathlib import Path

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.cascade import FORMAT, Cascade
from gateway.engines.classifier.encoders.second_stage import FineTuned
from gateway.engines.classifier.folder import (
    BUILTINS,
    CORRECTION,
    HEAD,
    NGRAMS,
    ClassifierFolder,
    Manifest,
)
from gateway.engines.classifier.learning.refit import Refitter
from gateway.engines.classifier.learning.rehearsal import Row
from gateway.engines.classifier.loading import load_cascade
from gateway.engines.cores import usable_cores
from gateway.errors import GatewayError
from gateway.moderation.dataset import Example
from gateway.moderation.training.evaluate import score_all
from gateway.moderation.training.lessons import lessons
from gateway.moderation.training.output import replacing
from gateway.progress import Progress, Report

BAND_SHARE = 0.1  # of the rows; they choose the band, so they are not among those reported on
FEWEST_ROWS, FEWEST_OF_A_CLASS = 20, 5


def train(
    examples: list[Example],
    target: Path,
    report: Report,
    *,
    base: ModelEntry | None,
    held_out: float,
    epochs: int,
    layers: int,
) -> None:
    """Train a classifier: only n-grams without a `base`, or a correction to a built-in one."""
    fine_tunes = base is not None and base.source not in BUILTINS
    unseen = held_out + (BAND_SHARE if fine_tunes else 0)
    seen = [example for example in examples if example.lot >= unseen]
    _check_enough(seen)
    with replacing(target) as folder:
        if base and not fine_tunes:
            manifest = _correct(base, seen, folder, report)
        else:
            spare = [example for example in examples if held_out <= example.lot < unseen]
            band = _fit(base, seen, spare, folder, report, epochs=epochs, layers=layers)
            manifest = Manifest(version=FORMAT, held_out=held_out, band=band)
        manifest.model_copy(update={"held_out": held_out}).save(folder)


def _check_enough(seen: list[Example]) -> None:
    for is_ad, name in ((True, "ad"), (False, "normal")):
        if not any(example.is_ad == is_ad for example in seen):
            raise GatewayError(f"none of the {len(seen)} rows to train on is labelled {name}")
    ads, normal = ({each.lot for each in seen if each.is_ad == side} for side in (True, False))
    if len(ads | normal) < FEWEST_ROWS or min(len(ads), len(normal)) < FEWEST_OF_A_CLASS:
        raise GatewayError(
            f"too few rows: after those held out, there are {len(ads)} distinct ads and "
            f"{len(normal)} normal texts. Training needs {FEWEST_ROWS}, and {FEWEST_OF_A_CLASS} "
            "of each. A running server takes single labels, at POST /admin/labels"
        )


def _correct(base: ModelEntry, seen: list[Example], target: Path, report: Report) -> Manifest:
    source = ClassifierFolder.find(base, report)
    refitter = Refitter(load_cascade(base, source, report))
    report(Progress("fitting"))
    correction = refitter.refit(refitter.read(Row(each.text, each.is_ad) for each in seen))
    if not correction:
        raise GatewayError(
            f"these rows make {base.source} worse on held-out rows. Check their labels, "
            "or train without it: pass --no-encoder, or another --base"
        )
    correction.save(target / CORRECTION)
    shutil.copyfile(source.ngrams, target / NGRAMS)
    if source.sentence_encoder:
        shutil.copyfile(source.path / HEAD, target / HEAD)
    assert source.manifest
    return source.manifest.model_copy(update={"corrected": True})


def _fit(
    base: ModelEntry | None,
    seen: list[Example],
    spare: list[Example],
    target: Path,
    report: Report,
    *,
    epochs: int,
    layers: int,
) -> tuple[float, float]:
    """Train the stages and return the band. Imports are local, since a correction needs none."""
    from gateway.moderation.training.fit import choose_band, fit_sharpened_ngrams

    material = lessons(seen)
    ngrams = fit_sharpened_ngrams(material)
    ngrams.save(target / NGRAMS)
    if not base:
        return 0, 1

    from gateway.engines.classifier.encoders.fine_tuned import Encoder
    from gateway.moderation.training.base import fetch_base
    from gateway.moderation.training.finetune import finetune

    rows = [(lesson.window, lesson.is_ad) for lesson in material]
    finetune(fetch_base(base, report), rows, target, epochs=epochs, layers=layers)
    if len({example.is_ad for example in spare}) < 2:
        return 0, 1
    encoder = FineTuned(Encoder(target, "ad", usable_cores(), report, int8=False))
    texts = [example.text for example in spare]
    return choose_band(
        score_all(Cascade(ngrams, None), texts, "n-grams"),
        score_all(Cascade(None, encoder), texts, "encoder"),
        [example.is_ad for example in spare],
    )
