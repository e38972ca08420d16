"""Turns a request to embed or rerank into a job, and the job's pooled rows into its answer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gateway.chat.vocabulary import Vocabulary
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.retrieval.inputs import Input, pairs_to_rank, texts_to_embed
from gateway.engines.llamacpp.retrieval.pairs import PairFormat, SeparatedPairs, TemplatedPairs
from gateway.errors import GatewayError, invalid
from gateway.fairness.shares import Owner
from gateway.neutral.events import Embedded, Event, Failed, Ranked
from gateway.neutral.requests import EmbedRequest, RerankRequest
from gateway.weights.keys import RERANK_TEMPLATE_KEY

Rows = NDArray[np.float32]
SOFTMAX_ARCHITECTURES = {"qwen3", "qwen3vl"}  # llama.cpp gives their probabilities, not logits


@dataclass(eq=False)
class PoolingJob:
    """A request's inputs. Each gives one row: a vector, or a score."""

    request_id: str
    owner: Owner
    inputs: list[Input]
    answer: Callable[[Rows], Event]
    begun: int = 0
    rows: dict[int, Rows] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.prompt_tokens = sum(len(each.tokens) for each in self.inputs)

    def result(self) -> Event:
        rows = np.stack([self.rows[index] for index in range(len(self.inputs))])
        if not np.isfinite(np.linalg.norm(rows, axis=1)).all():
            message = "The model computed values that are not numbers. Its weights may be damaged."
            return Failed(self.request_id, GatewayError(message, 500, code="invalid_logits"))
        return self.answer(rows)


class Embedding:
    def __init__(self, described: Description, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._context = vocabulary, described.context
        self.width: int = llama_cpp.llama_model_n_embd_out(described.model.handle)

    def prepare(self, request: EmbedRequest) -> PoolingJob:
        if (request.dimensions or 0) > self.width:
            raise invalid("dimensions", f"This model's vectors have only {self.width}")
        inputs = texts_to_embed(request, self._vocabulary, self._context)

        def answer(rows: Rows) -> Embedded:
            vectors = rows[:, : request.dimensions]
            if request.normalize:
                vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1)[:, None], 1e-12)
            packed = [vector.tobytes() for vector in vectors.astype("<f4")]
            return Embedded(request.id, packed, inputs.tokens, inputs.truncated)

        return PoolingJob(request.id, request.owner, inputs.items, answer)


class Ranking:
    width = 1  # of a head with two labels, the first is yes

    def __init__(self, described: Description, vocabulary: Vocabulary) -> None:
        model, self._context = described.model, described.context
        template = model.metadata(RERANK_TEMPLATE_KEY)
        self._pairs: PairFormat = (
            TemplatedPairs(vocabulary, template) if template else SeparatedPairs(vocabulary)
        )
        self._gives_logits = model.architecture not in SOFTMAX_ARCHITECTURES

    def prepare(self, request: RerankRequest) -> PoolingJob:
        inputs = pairs_to_rank(request, self._pairs, self._context)

        def answer(rows: Rows) -> Ranked:
            scores = rows[:, 0].astype(np.float64)
            if self._gives_logits:
                scores = np.exp(-np.logaddexp(0, -scores))  # the sigmoid, with no overflow
            return Ranked(request.id, scores.tolist(), inputs.tokens, inputs.truncated)

        return PoolingJob(request.id, request.owner, inputs.items, answer)
