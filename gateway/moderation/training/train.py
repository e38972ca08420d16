"""From labelled texts to a folder that models.json can name."""

from pathlib import Path

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.folder import MANIFEST, NGRAMS, ClassifierFolder, Manifest
from gateway.engines.cores import usable_cores
from gateway.errors import GatewayError
from gateway.moderation.dataset import Example
from gateway.moderation.training.evaluate import score_all
from gateway.moderation.training.fit import choose_band, fit_ngrams, lessons
from gateway.moderation.training.output import replacing
from gateway.progress import Report

BAND_SHARE = 0.1  # of the rows; they choose the band, so they are not among those reported on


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
    """Without a `base`, only the n-gram stage is trained."""
    unseen = held_out + (BAND_SHARE if base else 0)
    seen = [example for example in examples if example.lot >= unseen]
    for is_ad, name in ((True, "ad"), (False, "normal")):
        if not any(example.is_ad == is_ad for example in seen):
            raise GatewayError(f"none of the {len(seen)} rows to train on is labelled {name}")
    with replacing(target) as folder:
        checkpoint = base and ClassifierFolder.find(base, report)
        material = lessons(seen)
        ngrams, band = fit_ngrams(material), (0.0, 1.0)
        ngrams.save(folder / NGRAMS)
        if checkpoint:
            from gateway.engines.classifier.encoder import Encoder
            from gateway.moderation.training.finetune import finetune

            finetune(checkpoint.path, material, folder, epochs=epochs, layers=layers)
            encoder = Encoder(folder, "ad", usable_cores(), report, int8=False)
            spare = [example for example in examples if held_out <= example.lot < unseen]
            texts = [example.text for example in spare]
            if len({example.is_ad for example in spare}) == 2:
                band = choose_band(
                    score_all(Cascade(ngrams, None, band), texts, "n-grams"),
                    score_all(Cascade(None, encoder, band), texts, "encoder"),
                    [example.is_ad for example in spare],
                )
        manifest = Manifest(version=1, held_out=held_out, band=band)
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
