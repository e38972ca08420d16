"""Embeddings. Short inputs share a pass, and a causal model takes a long one in several."""

from dataclasses import dataclass, field

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gateway.chat.raw_text import read_texts
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.pooling import POOLINGS
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.errors import GatewayError, invalid
from gateway.fairness.shares import FairShares, Owner
from gateway.neutral.events import Embedded, Event, Failed
from gateway.neutral.requests import EmbedRequest

STEP_TOKENS = 256
SLOTS = 32
REQUEST_LEVEL = 3  # the length of an owner

Vector = NDArray[np.float32]


@dataclass(eq=False)
class EmbeddingJob:
    """A request's inputs."""

    request_id: str
    owner: Owner
    inputs: list[list[int]]
    dimensions: int
    begun: int = 0
    vectors: dict[int, Vector] = field(default_factory=dict)

    @property
    def prompt_tokens(self) -> int:
        return sum(map(len, self.inputs))


@dataclass(eq=False)
class _Input:
    job: EmbeddingJob
    index: int
    tokens: list[int]
    slot: int
    done: int = 0
    pooled: list[tuple[int, Vector]] = field(default_factory=list)
    """Each pass's share of the tokens, and what it gave."""


class Embedder:
    def __init__(self, described: Description, vocabulary: LlamaVocabulary, threads: int) -> None:
        self._vocabulary, self._length = vocabulary, described.context
        self._pooling = described.pooling
        self._width = llama_cpp.llama_model_n_embd_out(described.model.handle)
        self._handle = described.model.open_context(embedding_params(described, threads))
        self._causal = _is_causal(described)
        batch = llama_cpp.llama_batch_ext_init(self._handle)
        assert batch
        self._batch = batch
        self._waiting: dict[str, EmbeddingJob] = {}
        self._shares = FairShares()
        self._unfinished: _Input | None = None

    def prepare(self, request: EmbedRequest) -> EmbeddingJob:
        if (request.dimensions or 0) > self._width:
            raise invalid("dimensions", f"This model's vectors have only {self._width}")
        length = self._length
        inputs = read_texts(request.inputs, "input", self._vocabulary, length, length, whole=True)
        return EmbeddingJob(request.id, request.owner, inputs, request.dimensions or self._width)

    def submit(self, job: EmbeddingJob) -> None:
        self._waiting[job.request_id] = job
        self._shares.join(job.owner)

    def cancel(self, request_id: str) -> None:
        if job := self._waiting.pop(request_id, None):
            self._shares.leave(job.owner)
        if self._unfinished and self._unfinished.job.request_id == request_id:
            self._clear(self._unfinished.slot)
            self._unfinished = None

    def occupancy(self) -> Occupancy:
        waiting = sum(len(job.inputs) - job.begun for job in self._waiting.values())
        return Occupancy(running=int(bool(self._unfinished)), waiting=waiting)

    def step(self) -> list[Event]:
        shares = self._plan()
        llama_cpp.llama_batch_ext_clear(self._batch)
        for each, count in shares.items():
            for position in range(each.done, each.done + count):
                index = library.add_token(self._batch, each.slot, each.tokens[position], position)
                llama_cpp.llama_batch_ext_set_output_embd(self._batch, index, True)
        library.process(self._handle, self._batch)
        for each, count in shares.items():
            values = llama_cpp.llama_get_embeddings_seq(self._handle, each.slot)
            each.pooled.append((count, np.ctypeslib.as_array(values, (self._width,)).copy()))
            each.done += count
            if each.done < len(each.tokens):
                self._unfinished = each
            else:
                each.job.vectors[each.index] = self._whole(each)
                self._clear(each.slot)
        jobs = dict.fromkeys(each.job for each in shares)
        return [_result(job) for job in jobs if len(job.vectors) == len(job.inputs)]

    def prove(self, tokens: int | None) -> None:
        """Embed an input of this length, or of the longest that one pass takes."""
        longest = min(STEP_TOKENS, self._length) if self._causal else self._length
        self.submit(EmbeddingJob("", ("", "", ""), [[0] * min(tokens or longest, longest)], 1))
        self.step()

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _plan(self) -> dict[_Input, int]:
        """How many tokens of which inputs. Requests take turns, an input at a time."""
        shares: dict[_Input, int] = {}
        long, self._unfinished = self._unfinished, None
        slots = [slot for slot in range(SLOTS) if not long or slot != long.slot]
        left = STEP_TOKENS // 2 if long else STEP_TOKENS  # it keeps half, and short ones pass it

        def fits(start: Owner) -> bool:
            if len(start) < REQUEST_LEVEL or not (long or shares):
                return True
            job = self._waiting[start[-1]]
            return len(job.inputs[job.begun]) <= left

        while slots and left > 0 and (owner := self._shares.next(fits)):
            job = self._waiting[owner[-1]]
            tokens = job.inputs[job.begun]
            count = min(len(tokens), left) if self._causal else len(tokens)
            shares[_Input(job, job.begun, tokens, slots.pop(0))] = count
            self._shares.charge(owner, len(tokens))
            left -= count
            job.begun += 1
            if job.begun == len(job.inputs):
                del self._waiting[job.request_id]
                self._shares.leave(owner)
        if long:
            shares[long] = min(len(long.tokens) - long.done, STEP_TOKENS - sum(shares.values()))
        return shares

    def _whole(self, each: _Input) -> Vector:
        counts, vectors = zip(*each.pooled, strict=True)
        if self._pooling == POOLINGS["mean"]:
            return np.asarray(np.average(vectors, axis=0, weights=counts), np.float32)
        return each.pooled[0 if self._pooling == POOLINGS["cls"] else -1][1]

    def _clear(self, slot: int) -> None:
        if memory := llama_cpp.llama_get_memory(self._handle):
            llama_cpp.llama_memory_seq_rm(memory, slot, -1, -1)


def embedding_params(described: Description, threads: int) -> llama_cpp.llama_context_params:
    params: llama_cpp.llama_context_params = llama_cpp.llama_context_default_params()
    params.n_ctx, params.n_seq_max = described.context + STEP_TOKENS, SLOTS
    # Where every token sees every other, an input cannot be cut.
    tokens = STEP_TOKENS if _is_causal(described) else max(described.context, STEP_TOKENS)
    params.n_batch = params.n_ubatch = tokens
    params.n_threads = params.n_threads_batch = threads
    params.embeddings = params.kv_unified = True
    params.pooling_type = described.pooling
    return params


def _is_causal(described: Description) -> bool:
    """Only a context can tell, since some architectures leave it out of their files."""
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = params.n_batch = params.n_ubatch = SLOTS
    params.embeddings, params.pooling_type = True, described.pooling
    context = described.model.open_context(params)
    causal = bool(llama_cpp.llama_get_causal_attn(context))
    llama_cpp.llama_free(context)
    return causal


def _result(job: EmbeddingJob) -> Event:
    vectors = np.stack([job.vectors[index] for index in range(len(job.inputs))])[
        :, : job.dimensions
    ]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not np.isfinite(lengths).all():
        message = "The model computed values that are not numbers. Its weights may be damaged."
        return Failed(job.request_id, GatewayError(message, 500, code="invalid_logits"))
    units = (vectors / np.maximum(lengths, 1e-12)).astype("<f4")
    return Embedded(job.request_id, [v.tobytes() for v in units], job.prompt_tokens)
