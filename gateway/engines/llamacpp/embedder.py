"""Embeddings. Short inputs share a pass, and a causal model takes a long one in several."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gateway.chat.raw_text import read_texts
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.description import POOLINGS, Description
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.errors import GatewayError, invalid
from gateway.neutral.events import Embedded, Event, Failed
from gateway.neutral.requests import EmbedRequest

STEP_TOKENS = 256
SLOTS = 32

Vector = NDArray[np.float32]


@dataclass(eq=False)
class EmbeddingJob:
    """A request's inputs."""

    request_id: str
    inputs: list[list[int]]
    dimensions: int
    begun: int = 0
    vectors: list[Vector] = field(default_factory=list)


@dataclass(eq=False)
class _Input:
    job: EmbeddingJob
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
        self._handle = self._open(described, threads, STEP_TOKENS)
        self._causal = llama_cpp.llama_get_causal_attn(self._handle)
        if not self._causal:  # every token sees every other, so an input cannot be cut
            llama_cpp.llama_free(self._handle)
            self._handle = self._open(described, threads, max(self._length, STEP_TOKENS))
        batch = llama_cpp.llama_batch_ext_init(self._handle)
        assert batch
        self._batch = batch
        self._waiting: OrderedDict[str, EmbeddingJob] = OrderedDict()
        self._unfinished: _Input | None = None

    def prepare(self, request: EmbedRequest) -> EmbeddingJob:
        if (request.dimensions or 0) > self._width:
            raise invalid("dimensions", f"This model's vectors have only {self._width}")
        length = self._length
        inputs = read_texts(request.inputs, "input", self._vocabulary, length, length, whole=True)
        return EmbeddingJob(request.id, inputs, request.dimensions or self._width)

    def submit(self, job: EmbeddingJob) -> None:
        self._waiting[job.request_id] = job

    def cancel(self, request_id: str) -> None:
        self._waiting.pop(request_id, None)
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
                each.job.vectors.append(self._whole(each))
                self._clear(each.slot)
        jobs = dict.fromkeys(each.job for each in shares)
        return [_result(job) for job in jobs if len(job.vectors) == len(job.inputs)]

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _open(self, described: Description, threads: int, tokens: int) -> Any:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max = self._length + STEP_TOKENS, SLOTS
        params.n_batch = params.n_ubatch = tokens
        params.n_threads = params.n_threads_batch = threads
        params.embeddings = params.kv_unified = True
        params.pooling_type = self._pooling
        if not (handle := llama_cpp.llama_init_from_model(described.model.handle, params)):
            raise GatewayError(f"no context for embeddings was made: {library.take_errors()}")
        return handle

    def _plan(self) -> dict[_Input, int]:
        """How many tokens of which inputs. Requests take turns, an input at a time."""
        shares: dict[_Input, int] = {}
        if each := self._unfinished:
            shares[each], self._unfinished = min(len(each.tokens) - each.done, STEP_TOKENS), None
        slots = [slot for slot in range(SLOTS) if not each or slot != each.slot]
        while self._waiting and slots and (left := STEP_TOKENS - sum(shares.values())) > 0:
            job = next(iter(self._waiting.values()))
            tokens = job.inputs[job.begun]
            if shares and len(tokens) > left:
                break
            count = min(len(tokens), left) if self._causal else len(tokens)
            shares[_Input(job, tokens, slots.pop(0))] = count
            job.begun += 1
            self._waiting.move_to_end(job.request_id)
            if job.begun == len(job.inputs):
                del self._waiting[job.request_id]
        return shares

    def _whole(self, each: _Input) -> Vector:
        counts, vectors = zip(*each.pooled, strict=True)
        if self._pooling == POOLINGS["mean"]:
            return np.asarray(np.average(vectors, axis=0, weights=counts), np.float32)
        return each.pooled[0 if self._pooling == POOLINGS["cls"] else -1][1]

    def _clear(self, slot: int) -> None:
        if memory := llama_cpp.llama_get_memory(self._handle):
            llama_cpp.llama_memory_seq_rm(memory, slot, -1, -1)


def _result(job: EmbeddingJob) -> Event:
    vectors = np.stack(job.vectors)[:, : job.dimensions]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not np.isfinite(lengths).all():
        message = "The model computed values that are not numbers. Its weights may be damaged."
        return Failed(job.request_id, GatewayError(message, 500, code="invalid_logits"))
    units = (vectors / np.maximum(lengths, 1e-12)).astype("<f4")
    return Embedded(job.request_id, [v.tobytes() for v in units], sum(map(len, job.inputs)))
