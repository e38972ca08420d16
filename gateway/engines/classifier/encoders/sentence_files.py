"""The files of a frozen sentence encoder: from the hub, then converted once."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from gateway.config.hub_name import HubName
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.cache import cache_path, write_once
from gateway.weights.hub import Snapshot
from gateway.weights.pulls import Pull, on_disk, pull_once

TOKENIZER = "sentencepiece.bpe.model"
FILES = ["config.json", TOKENIZER, "model.safetensors"]
CONVERSION_VERSION = 1  # a head is trained on one conversion, so this seldom may change


class SentenceSource(BaseModel):
    source: str = Field(pattern=r"^hf:[\w.-]+/[\w.-]+$")
    revision: str
    """A commit, because a head works only with the weights that it was trained on."""

    @property
    def name(self) -> HubName:
        return replace(HubName.parse(self.source), revision=self.revision)


@dataclass(frozen=True)
class SentenceFiles:
    checkpoint: Path
    graph: Path
    words: Path

    @classmethod
    def on_disk(cls, source: SentenceSource) -> Self | None:
        files = cls._of(pull) if (pull := on_disk(source.name, _fetch)) else None
        return files if files and files.graph.exists() and files.words.exists() else None

    @classmethod
    def prepare(cls, source: SentenceSource, report: Report) -> Self:
        """Download and convert what is missing."""
        files = cls._of(pull_once(source.name, _fetch, report))
        if not (files.graph.exists() and files.words.exists()):
            from gateway.engines.classifier.encoders.sentence_graph import write_graph, write_words

            report(Progress("quantising"))
            write_once(files.words, lambda partial: write_words(files.checkpoint, partial))
            write_once(files.graph, lambda partial: write_graph(files.checkpoint, partial))
        return files

    @classmethod
    def _of(cls, pull: Pull) -> Self:
        graph = cache_path(pull.weights, pull.files, f"-v{CONVERSION_VERSION}.onnx")
        return cls(pull.weights, graph, words=graph.with_suffix(".npy"))


def _fetch(snapshot: Snapshot) -> Pull:
    if missing := [name for name in FILES if name not in snapshot.names]:
        raise GatewayError(f"{snapshot.name} has no {missing[0]}")
    return Pull.of_folder(snapshot, snapshot.fetch(FILES))
