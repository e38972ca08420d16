"""The files of a frozen sentence encoder: from the hub, then converted once."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.cache import cache_path, write_once
from gateway.weights.hub import HubRepository

TOKENIZER = "sentencepiece.bpe.model"
FILES = ["config.json", TOKENIZER, "model.safetensors"]
CONVERSION_VERSION = 1  # a head is trained on one conversion, so this seldom may change


class SentenceSource(BaseModel):
    source: str = Field(pattern=r"^hf:[\w.-]+/[\w.-]+$")
    revision: str
    """A commit. A head means nothing over other weights."""


@dataclass(frozen=True)
class SentenceFiles:
    checkpoint: Path
    graph: Path
    words: Path

    @classmethod
    def on_disk(cls, source: SentenceSource) -> Self | None:
        with suppress(GatewayError):
            files = cls._locate(source, lambda _: None, offline=True)
            return files if files.graph.exists() and files.words.exists() else None
        return None

    @classmethod
    def prepare(cls, source: SentenceSource, report: Report) -> Self:
        """Download and convert what is missing."""
        try:
            files = cls._locate(source, report, offline=True)
        except GatewayError:
            files = cls._locate(source, report, offline=False)
        if not (files.graph.exists() and files.words.exists()):
            from gateway.engines.classifier.sentence_graph import write_graph, write_words

            report(Progress("quantising"))
            write_once(files.words, lambda partial: write_words(files.checkpoint, partial))
            write_once(files.graph, lambda partial: write_graph(files.checkpoint, partial))
        return files

    @classmethod
    def _locate(cls, source: SentenceSource, report: Report, *, offline: bool) -> Self:
        hub, inside = HubRepository.of(source.source, source.revision, report, offline=offline)
        checkpoint = hub.fetch(inside, FILES)
        paths = [checkpoint / name for name in FILES]
        if missing := [path.name for path in paths if not path.exists()]:
            raise GatewayError(f"{source.source} has no {missing[0]}")
        graph = cache_path(checkpoint, paths, f"-v{CONVERSION_VERSION}.onnx")
        return cls(checkpoint, graph, words=graph.with_suffix(".npy"))
