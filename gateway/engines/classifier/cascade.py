"""The two stages of a classifier, and which of them settles a window."""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.engines.classifier.disguises import undisguise
from gateway.engines.classifier.encoders.second_stage import FineTuned, SecondStage, Window
from gateway.engines.classifier.evidence import with_evidence
from gateway.engines.classifier.learning.correction import Correction, Reading
from gateway.engines.classifier.ngrams import NgramModel, probability
from gateway.engines.classifier.pieces import pieces_and_blocks
from gateway.engines.classifier.text import as_shown, edges, normalise, windows, without_expansion

BATCH_TOKENS = 256  # larger packs fall out of a core's cache
BATCH_WINDOWS = 8  # about as many tokens

FORMAT = 3  # which training writes
NORMALISATIONS = {1: normalise, 2: undisguise, 3: with_evidence}  # by the folder's format


@dataclass(frozen=True, eq=False)
class Cascade:
    ngrams: NgramModel | None
    encoder: SecondStage | None
    band: tuple[float, float] = (0, 1)
    version: int | None = FORMAT
    """The format of its folder. None is a checkpoint from elsewhere, which gets raw text."""
    corrections: tuple[Correction, ...] = ()

    @property
    def stages(self) -> list[str]:
        return ["ngrams"] * bool(self.ngrams) + ["encoder"] * bool(self.encoder)

    @property
    def marks_disguises(self) -> bool:
        return NORMALISATIONS.get(self.version or 0) is with_evidence

    def triage(self, text: str) -> tuple[float, list[Window]]:
        """Return the highest score that the n-grams settle, and the windows left unsettled."""
        outcomes = list(self.outcomes(text))
        settled = max((each for each in outcomes if not isinstance(each, Window)), default=0)
        return settled, [each for each in outcomes if isinstance(each, Window)]

    def outcomes(self, text: str) -> Iterator[float | Window]:
        """Yield each window's score if the n-grams settle it, else the window itself."""
        if self.version is None:
            yield from self._raw_windows(text)
            return
        for window in self.windows(text):
            logit = self.ngrams.logit(window) if self.ngrams else 0
            score = probability(self.corrected(Reading(window, logit)))
            if self.encoder and not self._settles(window, probability(logit), score):
                yield Window(window, self.encoder.encode(window), logit)
            else:
                yield score

    def finish(self, unsure: list[Window]) -> list[float]:
        """Return the encoder's scores for windows that the n-grams left unsettled."""
        assert self.encoder
        return [probability(self.corrected(reading)) for reading in self.encoder.read(unsure)]

    def score(self, message: str) -> float:
        """Score a message as the server does where the operator has no ruling."""
        return max(map(self._score_whole, pieces_and_blocks(message)), default=0)

    def _score_whole(self, text: str) -> float:
        settled, unsure = self.triage(text)
        return max([settled, *(each for batch in _batches(unsure) for each in self.finish(batch))])

    def read(self, text: str) -> list[Reading]:
        """Return the last stage's reading of every window, before any correction."""
        if self.version is None:
            cut = self._raw_windows(text)
        else:
            logits = {w: self.ngrams.logit(w) if self.ngrams else 0 for w in self.windows(text)}
            if not self.encoder:
                return [Reading(window, logit) for window, logit in logits.items()]
            cut = [Window(w, self.encoder.encode(w), logit) for w, logit in logits.items()]
        assert self.encoder
        return [reading for batch in _batches(cut) for reading in self.encoder.read(batch)]

    def corrected(self, reading: Reading) -> float:
        return reading.logit + sum(correction.of(reading) for correction in self.corrections)

    def windows(self, text: str) -> list[str]:
        assert self.version
        found = []
        for reading in _readings(text):
            cut = windows(reading, NORMALISATIONS[self.version])
            # Stages that are not fine-tuned average away a short ad.
            found += cut if isinstance(self.encoder, FineTuned) else cut + edges(cut)
        return list(dict.fromkeys(found))

    def _settles(self, window: str, *scores: float) -> bool:
        low, high = self.band
        sure = max(scores) <= low or min(scores) >= high
        return bool(self.ngrams and sure and self.ngrams.knows(window))

    def _raw_windows(self, text: str) -> list[Window]:
        assert isinstance(self.encoder, FineTuned)
        encoder = self.encoder.encoder
        cut = (tuple(each) for shown in _readings(text) for each in encoder.raw_windows(shown))
        distinct = map(list, dict.fromkeys(cut))
        return [Window(undisguise(encoder.decode(tokens)), tokens) for tokens in distinct]


def _readings(text: str) -> list[str]:
    """Return the text as a model gets it, and as people see it if that differs."""
    text = without_expansion(text)
    return list(dict.fromkeys([text, as_shown(text)]))


def _batches(unsure: list[Window]) -> list[list[Window]]:
    return [unsure[start : start + BATCH_WINDOWS] for start in range(0, len(unsure), BATCH_WINDOWS)]
