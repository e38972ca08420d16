"""Embeds or ranks. Short inputs share a pass, and a causal model takes a long one in several."""

from dataclasses import dataclass, field

import llama_cpp
import numpy as np

from gateway.chat.retrieval_inputs import Input
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.pooling import POOLINGS, RANK, check_pooled, second_segment_offset
from gateway.engines.llamacpp.retrieval import Embedding, PoolingJob, Ranking, Rows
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
    def tokens(self) -> list[int]:
        return self.job.inputs[self.index].tokens


class Embedder:
    def __init__(self, described: Description, vocabulary: LlamaVocabulary, threads: int) -> None:
        self._length, self._pooling = described.context, described.pooling
        self.task = (Ranking if self._pooling == RANK else Embedding)(described, vocabulary)
        self._second_segment = second_segment_offset(described.model)
        self._handle = described.model.open_context(embedding_params(described, threads))
        self._causal = _is_causal(described)
        batch = llama_cpp.llama_batch_ext_init(self._handle)
        assert batch
        self._batch = batch
        self._waiting: dict[str, PoolingJob] = {}
        self._shares = FairShares()
        self._unfinished: _Running | None = None

    def submit(self, job: PoolingJob) -> None:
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
            self._add(each, count)
        library.process(self._handle, self._batch)
        for each, count in shares.items():
            values = llama_cpp.llama_get_embeddings_seq(self._handle, each.slot)
            each.pooled.append((count, np.ctypeslib.as_array(values, (self.task.width,)).copy()))
            each.done += count
            if each.done < len(each.tokens):
                self._unfinished = each
            else:
                each.job.rows[each.index] = self._whole(each)
                self._clear(each.slot)
        jobs = dict.fromkeys(each.job for each in shares)
        return [job.result() for job in jobs if len(job.rows) == len(job.inputs)]

    def prove(self, tokens: int | None) -> None:
        """Embed an input of this length, or of the longest that one pass takes."""
        longest = min(STEP_TOKENS, self._length) if self._causal else self._length
        length = min(tokens or longest, longest)
        inputs = [Input([0] * length, length)]
        self.submit(PoolingJob("", ("", "", ""), inputs, lambda _: Finished("", length, 0)))
        self.step()

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _plan(self) -> dict[_Running, int]:
        """How many tokens of which inputs. Requests take turns, an input at a time."""
        shares: dict[_Running, int] = {}
        long, self._unfinished = self._unfinished, None
        slots = [slot for slot in range(SLOTS) if not long or slot != long.slot]
        left = STEP_TOKENS // 2 if long else STEP_TOKENS  # it keeps half, and short ones pass it

        def fits(start: Owner) -> bool:
            if len(start) < REQUEST_LEVEL or not (long or shares):
                return True
            job = self._waiting[start[-1]]
            return len(job.inputs[job.begun].tokens) <= left

        while slots and left > 0 and (owner := self._shares.next(fits)):
            job = self._waiting[owner[-1]]
            tokens = job.inputs[job.begun].tokens
            count = min(len(tokens), left) if self._causal else len(tokens)
            shares[_Running(job, job.begun, slots.pop(0))] = count
            self._shares.charge(owner, len(tokens))
            left -= count
            job.begun += 1
            if job.begun == len(job.inputs):
                del self._waiting[job.request_id]
                self._shares.leave(owner)
        if long:
            shares[long] = min(len(long.tokens) - long.done, STEP_TOKENS - sum(shares.values()))
        return shares

    def _add(self, each: _Running, count: int) -> None:
        given = each.job.inputs[each.index]
        for position in range(each.done, each.done + count):
            offset = 0 if position < given.first_segment else self._second_segment
            index = library.add_token(
                self._batch, each.slot, given.tokens[position] + offset, position
            )
            llama_cpp.llama_batch_ext_set_output_embd(self._batch, index, True)

    def _whole(self, each: _Running) -> Rows:
        counts, vectors = zip(*each.pooled, strict=True)
        if self._pooling == POOLINGS["mean"]:
            return np.asarray(np.average(vectors, axis=0, weights=counts), np.float32)
        return each.pooled[0 if self._pooling == POOLINGS["cls"] else -1][1]

    def _clear(self, slot: int) -> None:
        if memory := llama_cpp.llama_get_memory(self._handle):
            llama_cpp.llama_memory_seq_rm(memory, slot, -1, -1)


def embedding_params(described: Description, threads: int) -> llama_cpp.llama_context_params:
    check_pooled(described.model, described.pooling, described.context)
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
