"""A classifier's folder: a transformers checkpoint, an n-gram model with its manifest, or both."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from gateway.config.entry import HUB_PREFIX, ModelEntry
from gateway.engines.classifier.traits import BUILTIN_ADS
from gateway.errors import GatewayError
from gateway.progress import Report
from gateway.weights.checkpoint import INDEX_FILE, require_weights, weight_names
from gateway.weights.hub import HubRepository
from gateway.weights.json_file import read_json

MANIFEST, NGRAMS = "classifier.json", "ngrams.safetensors"
ENCODER_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", INDEX_FILE]


class Manifest(BaseModel):
    version: Literal[1]
    held_out: float
    """The share of rows that training never saw."""
    band: tuple[float, float]
    """N-gram scores strictly between these go on to the encoder."""


@dataclass(frozen=True)
class ClassifierFolder:
    path: Path
    manifest: Manifest | None
    has_encoder: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        trained, has_encoder = (path / MANIFEST).exists(), (path / "config.json").exists()
        if not (trained or has_encoder):
            raise GatewayError(f"{path} is not a folder with a config.json or a {MANIFEST}")
        if has_encoder:
            require_weights(path)
        return cls(path, read_json(path / MANIFEST, Manifest) if trained else None, has_encoder)

    @classmethod
    def locate(cls, entry: ModelEntry, report: Report, *, offline: bool) -> Self:
        if entry.source == BUILTIN_ADS:
            return cls.read(Path(__file__).with_name("builtin_ads"))
        if not entry.source.startswith(HUB_PREFIX):
            return cls.read(Path(entry.source))
        hub, inside = HubRepository.of(entry.source, entry.revision, report, offline=offline)
        snapshot = hub.fetch(inside, [*ENCODER_FILES, MANIFEST, NGRAMS])
        hub.pinned_to(snapshot).fetch(inside, weight_names(snapshot / inside))
        return cls.read(snapshot / inside)

    @classmethod
    def on_disk(cls, entry: ModelEntry) -> Self | None:
        with suppress(GatewayError):
            return cls.locate(entry, lambda _: None, offline=True)
        return None

    @classmethod
    def find(cls, entry: ModelEntry, report: Report) -> Self:
        """Download it only if it is missing."""
        return cls.on_disk(entry) or cls.locate(entry, report, offline=False)

    @property
    def stages(self) -> list[str]:
        return ["ngrams"] * bool(self.manifest) + ["encoder"] * self.has_encoder
