"""A classifier's folder: what it may hold, and how a source finds it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.encoders.architecture import check_classifier
from gateway.engines.classifier.encoders.sentence_files import SentenceSource
from gateway.engines.classifier.traits import BUILTIN_ADS, BUILTIN_MULTILINGUAL
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.checkpoint import INDEX_FILE, require_weights, weight_names
from gateway.weights.hub import Snapshot
from gateway.weights.json_file import read_json
from gateway.weights.pulls import Pull, on_disk, pull_once

MANIFEST, NGRAMS = "classifier.json", "ngrams.safetensors"
HEAD, CORRECTION = "head.safetensors", "correction.safetensors"
OWN_FILES = [MANIFEST, NGRAMS, HEAD, CORRECTION]
ENCODER_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", INDEX_FILE]
BUILTINS = {
    BUILTIN_ADS: Path(__file__).with_name("builtin_ads"),
    BUILTIN_MULTILINGUAL: Path(__file__).with_name("builtin_ads_multilingual"),
}


class Manifest(BaseModel):
    version: Literal[1, 2, 3]
    held_out: float
    """The share of rows that training never saw."""
    band: tuple[float, float]
    """N-gram scores strictly between these go on to the encoder."""
    sentence_encoder: SentenceSource | None = None
    """The encoder whose embeddings the folder's head reads."""
    corrected: bool = False
    """Whether the folder has a correction, from training that started at a built-in."""

    def save(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2, exclude_defaults=True) + "\n")


@dataclass(frozen=True)
class ClassifierFolder:
    path: Path
    manifest: Manifest | None
    has_checkpoint: bool
    ngrams: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        trained, has_checkpoint = (path / MANIFEST).exists(), (path / "config.json").exists()
        if not (trained or has_checkpoint):
            raise GatewayError(f"{path} is not a folder with a config.json or a {MANIFEST}")
        if has_checkpoint:
            require_weights(path)
        manifest = read_json(path / MANIFEST, Manifest) if trained else None
        return cls(path, manifest, has_checkpoint, path / NGRAMS)

    @classmethod
    def find(cls, entry: ModelEntry, report: Report, *, update: bool = False) -> Self:
        """Return the entry's folder, downloading it only if it is missing or `update` is set."""
        if entry.source in BUILTINS:  # they share one file of n-grams
            return replace(cls.read(BUILTINS[entry.source]), ngrams=BUILTINS[BUILTIN_ADS] / NGRAMS)
        if not (name := entry.hub_name):
            return cls.read(Path(entry.source))
        fetch = partial(cls._fetch, ad_label=entry.ad_label)
        return cls.read(pull_once(name, fetch, report, update=update).weights)

    @classmethod
    def on_disk(cls, entry: ModelEntry) -> Self | None:
        with suppress(GatewayError):
            if not (name := entry.hub_name):
                return cls.find(entry, lambda _: None)
            if pull := on_disk(name, partial(cls._fetch, ad_label=entry.ad_label)):
                return cls.read(pull.weights)
        return None

    @classmethod
    def _fetch(cls, snapshot: Snapshot, ad_label: str) -> Pull:
        files = snapshot.fetch([*ENCODER_FILES, *OWN_FILES])
        if (snapshot.folder / "config.json").exists():
            check_classifier(snapshot.folder, ad_label)  # before the weights come
            files += snapshot.fetch(weight_names(snapshot.folder))
        cls.read(snapshot.folder)
        return Pull.of_folder(snapshot, files)

    @property
    def sentence_encoder(self) -> SentenceSource | None:
        return self.manifest.sentence_encoder if self.manifest else None

    @property
    def stages(self) -> list[str]:
        has_encoder = bool(self.has_checkpoint or self.sentence_encoder)
        return ["ngrams"] * bool(self.manifest) + ["encoder"] * has_encoder
