"""Embeds or ranks. Short inputs share a pass, and a causal model takes a long one in several."""

from dataclasses import dataclass, field

import llama_cpp
import numpy as np

from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.retrieval.context import (
    KEPT_QUERIES,
    QUERY_TOKENS,
    Part,
    PoolingContext,
    SharedQueries,
)
from gateway.engines.llamacpp.retrieval.inputs import Input
from gateway.engines.llamacpp.retrieval.jobs import Embedding, PoolingJob, Ranking, Rows
from gateway.engines.llamacpp.retrieval.pooling import POOLINGS, RANK, check_pooled
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.fairness.shares import FairShares, Owner
from gateway.neutral.events import Event, Finished

STEP_TOKENS = 256
SLOTS = 32
REQUEST_LEVEL = 3  # the length of an owner


@dataclass(eq=False)
class _Running:
    job: PoolingJob
    index: int
    slot: int
    done: int = 0
    pooled: list[tuple[int, Rows]] = field(default_factory=list)
    """Each pass's share of the tokens, and what it gave."""

    @property
    def input(self) -> Input:
        return self.job.inputs[self.index]


Shares = dict[_Running, int]
"""How many tokens of which inputs enter a pass."""


class Embedder:
    def __init__(self, described: Description, vocabulary: LlamaVocabulary, threads: int) -> None:
        self._length, self._pooling = described.context, described.pooling
        self.task = (Ranking if self._pooling == RANK else Embedding)(described, vocabulary)
        self._causal = _is_causal(described)
        params = embedding_params(described, threads)
        self._context = PoolingContext(described.model, params, self.task.width)
        self._queries = SharedQueries(self._context, range(SLOTS, params.n_seq_max))
        self._waiting: dict[str, PoolingJob] = {}
        self._shares = FairShares()
        self._unfinished: _Running | None = None

    def submit(self, job: PoolingJob) -> None:
        self._waiting[job.request_id] = job
        self._shares.join(job.owner)

    def cancel(self, request_id: str) -> None:
        if job := self._waiting.get(request_id):
            self._dequeue(job)
        if self._unfinished and self._unfinished.job.request_id == request_id:
            self._context.clear(self._unfinished.slot)
            self._unfinished = None

    def occupancy(self) -> Occupancy:
        waiting = sum(len(job.inputs) - job.begun for job in self._waiting.values())
        return Occupancy(running=1 if self._unfinished else 0, waiting=waiting)

    def step(self) -> list[Event]:
        shares = self._plan()
        parts = [
            Part(each.input, each.slot, range(each.done, each.done + count))
            for each, count in shares.items()
        ]
        return self._commit(shares, self._context.forward(parts))

    def prove(self, tokens: int | None) -> None:
        """Embed an input of this length, or of the longest that one pass takes."""
        longest = min(STEP_TOKENS, self._length) if self._causal else self._length
        length = min(tokens or longest, longest)
        inputs = [Input([0] * length, length)]
        self.submit(PoolingJob("", ("", "", ""), inputs, lambda _: Finished("", length, 0)))
        self.step()

    def close(self) -> None:
        self._context.close()

    def _plan(self) -> Shares:
        """Choose the inputs of the next pass. Requests alternate, an input at a time."""
        shares: Shares = {}
        long, self._unfinished = self._unfinished, None
        slots = [slot for slot in range(SLOTS) if not long or slot != long.slot]
        left = STEP_TOKENS // 2 if long else STEP_TOKENS  # a long input keeps half of each step

        def fits(start: Owner) -> bool:
            if len(start) < REQUEST_LEVEL or not (long or shares):
                return True
            job = self._waiting[start[-1]]
            given = job.inputs[job.begun]
            return len(given.tokens) - self._queries.length(job.request_id, given) <= left

        while slots and left > 0 and (owner := self._shares.next(fits)):
            job = self._waiting[owner[-1]]
            each = _Running(job, job.begun, slots.pop(0))
            each.done = self._queries.share(job.request_id, each.input, each.slot)
            unread = len(each.input.tokens) - each.done
            shares[each] = min(unread, left) if self._causal else unread
            self._shares.charge(owner, unread)
            left -= shares[each]
            job.begun += 1
            if job.begun == len(job.inputs):
                self._dequeue(job)
        if long:
            shares[long] = min(
                len(long.input.tokens) - long.done, STEP_TOKENS - sum(shares.values())
            )
        return shares

    def _dequeue(self, job: PoolingJob) -> None:
        del self._waiting[job.request_id]
        self._shares.leave(job.owner)
        self._queries.release(job.request_id)

    def _commit(self, shares: Shares, rows: list[Rows]) -> list[Event]:
        for (each, count), row in zip(shares.items(), rows, strict=True):
            each.pooled.append((count, row))
            each.done += count
            if each.done < len(each.input.tokens):
                self._unfinished = each
            else:
                each.job.rows[each.index] = self._whole(each)
                if each.job.request_id in self._waiting:
                    self._queries.keep(each.job.request_id, each.input, each.slot)
                self._context.clear(each.slot)
        jobs = dict.fromkeys(each.job for each in shares)
        return [job.result() for job in jobs if len(job.rows) == len(job.inputs)]

    def _whole(self, each: _Running) -> Rows:
        counts, vectors = zip(*each.pooled, strict=True)
        if self._pooling == POOLINGS["mean"] and len(vectors) > 1:
            return np.asarray(np.average(vectors, axis=0, weights=counts), np.float32)
        return each.pooled[0 if self._pooling == POOLINGS["cls"] else -1][1]


def embedding_params(described: Description, threads: int) -> llama_cpp.llama_context_params:
    check_pooled(described.model, described.pooling, described.context)
    params: llama_cpp.llama_context_params = llama_cpp.llama_context_default_params()
    causal = _is_causal(described)
    shares_queries = causal and described.pooling == RANK and not described.model.is_recurrent
    queries = KEPT_QUERIES if shares_queries else 0
    params.n_ctx = described.context + STEP_TOKENS + queries * QUERY_TOKENS
    params.n_seq_max = SLOTS + queries
    # Where every token sees every other, an input cannot be cut.
    tokens = STEP_TOKENS if causal else max(described.context, STEP_TOKENS)
    params.n_batch = params.n_ubatch = tokens
    params.n_threads = params.n_threads_batch = threads
    params.embeddings = params.kv_unified = True
    params.pooling_type = described.pooling
    return params


def _is_causal(described: Description) -> bool:
    """Ask a small context whether attention is causal, since some files do not say."""
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = params.n_batch = params.n_ubatch = SLOTS
    params.embeddings, params.pooling_type = True, described.pooling
    context = described.model.open_context(params)
    causal = bool(llama_cpp.llama_get_causal_attn(context))
    llama_cpp.llama_free(context)
    return causal
