"""What reads the windows that the n-grams leave open: a fine-tuned encoder, or a frozen one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from gateway.engines.classifier.encoders.head import Head
from gateway.engines.classifier.learning.correction import Reading
from gateway.engines.classifier.ngrams import logit_of

if TYPE_CHECKING:
    from gateway.engines.classifier.encoders.fine_tuned import Encoder
    from gateway.engines.classifier.encoders.sentence_encoder import SentenceEncoder


@dataclass(frozen=True, eq=False, slots=True)
class Window:
    text: str
    tokens: list[int]
    ngram_logit: float = 0


class SecondStage(Protocol):
    @property
    def float_layers(self) -> int: ...

    def encode(self, window: str) -> list[int]: ...

    def read(self, windows: list[Window]) -> list[Reading]: ...


@dataclass(frozen=True)
class FineTuned:
    encoder: "Encoder"

    @property
    def float_layers(self) -> int:
        return self.encoder.float_layers

    def encode(self, window: str) -> list[int]:
        return self.encoder.encode(window)

    def read(self, windows: list[Window]) -> list[Reading]:
        scores = self.encoder.score([window.tokens for window in windows])
        return [Reading(w.text, logit_of(score)) for w, score in zip(windows, scores, strict=True)]


@dataclass(frozen=True)
class Frozen:
    encoder: "SentenceEncoder"
    head: Head
    float_layers = 0

    def encode(self, window: str) -> list[int]:
        return self.encoder.encode(window)

    def read(self, windows: list[Window]) -> list[Reading]:
        embeddings = self.encoder.embed([window.tokens for window in windows])
        readings = []
        for window, embedding in zip(windows, embeddings, strict=True):
            logit, features = self.head.read(embedding, window.ngram_logit)
            readings.append(Reading(window.text, logit, features))
        return readings
