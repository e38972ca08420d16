"""The two stages of a classifier, and which of them settles a window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from gateway.config.entry import ModelEntry
from gateway.engines.classifier.folder import NGRAMS, ClassifierFolder
from gateway.engines.classifier.ngrams import NgramModel
from gateway.engines.classifier.text import edges, windows
from gateway.engines.cores import usable_cores
from gateway.errors import GatewayError, needing_extra
from gateway.progress import Report

if TYPE_CHECKING:
    from gateway.engines.classifier.encoder import Encoder

BATCH_TOKENS = 256  # larger packs fall out of a core's cache


@dataclass(frozen=True)
class Cascade:
    ngrams: NgramModel | None
    encoder: "Encoder | None"
    band: tuple[float, float]

    @classmethod
    def load(
        cls, entry: ModelEntry, folder: ClassifierFolder, report: Report, *, int8: bool = True
    ) -> Self:
        stages = entry.stages or folder.stages
        if not set(stages) <= set(folder.stages):
            raise GatewayError(f"stages is {stages}, but {entry.source} has only {folder.stages}")
        encoder = None
        if "encoder" in stages:
            with needing_extra("moderation"):  # the n-grams alone start quickly, and without torch
                from gateway.engines.classifier.encoder import Encoder
            threads = entry.threads or usable_cores()
            encoder = Encoder(folder.path, entry.ad_label, threads, report, int8=int8)
        ngrams = NgramModel.load(folder.path / NGRAMS) if "ngrams" in stages else None
        if ngrams and entry.ad_label != "ad":
            raise GatewayError(f"it has no label {entry.ad_label!r}. Its labels are: ad, normal")
        return cls(ngrams, encoder, folder.manifest.band if folder.manifest else (0, 1))

    @property
    def stages(self) -> list[str]:
        return ["ngrams"] * bool(self.ngrams) + ["encoder"] * bool(self.encoder)

    def triage(self, text: str) -> tuple[float, list[list[int]]]:
        """The highest score of the settled windows, and the tokens of those that are not."""
        settled, unsure = 0.0, []
        low, high = self.band
        pieces = windows(text)
        if not self.encoder:  # n-grams average over a window, so a short ad drowns in one
            pieces += edges(pieces)
        for window in dict.fromkeys(pieces):
            score = self.ngrams.score(window) if self.ngrams else None
            if self.encoder and (score is None or low < score < high):
                unsure.append(self.encoder.encode(window))
            else:
                settled = max(settled, score or 0)
        return settled, unsure
