"""Embeds or ranks. Short inputs share a pass, and a causal model takes a long one in several.

A small encoder's threads spend much of a pass waiting for one another. So when enough inputs
wait, the threads are divided among lanes, and each lane runs passes of its own.
"""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import llama_cpp
import numpy as np

from gateway.chat.retrieval_inputs import Input
from gateway.engines.adapter import Occupancy
from gateway.engines.llamacpp.description import Description
from gateway.engines.llamacpp.lane import Lane, Part
from gateway.engines.llamacpp.pooling import POOLINGS, RANK, check_pooled
from gateway.engines.llamacpp.retrieval import Embedding, PoolingJob, Ranking, Rows
from gateway.engines.llamacpp.shared_queries import KEPT_QUERIES, QUERY_TOKENS, SharedQueries
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.fairness.shares import FairShares, Owner
from gateway.neutral.events import Event, Finished

STEP_TOKENS = 256
LEAST_STEP_TOKENS = 64  # a smaller pass has too few tokens to share its fixed costs
SLOTS = 32
MOST_LANES = 4
LANE_CONTEXT = 512  # with a longer one, each lane's buffers would be large
MAIL_SECONDS = 0.002  # how soon a lane that has no work hears of a new request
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
        self._causal, self._threads = _is_causal(described), threads
        params = embedding_params(described, threads)
        count = 1 if self._causal else _lane_count(described, threads)
        self._lanes = [Lane(described.model, params, self.task.width) for _ in range(count)]
        self._queries = SharedQueries(self._lanes[0], range(SLOTS, params.n_seq_max))
        self._executor = ThreadPoolExecutor(count, "lane")
        self._passes: dict[Future[list[Rows]], tuple[Lane, Shares]] = {}
        self._waiting: dict[str, PoolingJob] = {}
        self._shares = FairShares()
        self._unfinished: _Running | None = None

    def submit(self, job: PoolingJob) -> None:
        self._waiting[job.request_id] = job
        self._shares.join(job.owner)

    def cancel(self, request_id: str) -> None:
        if job := self._waiting.get(request_id):
            self._dequeue(job)
        for each in self._running():
            each.job.is_cancelled |= each.job.request_id == request_id
        if self._unfinished and self._unfinished.job.is_cancelled:
            self._lanes[0].clear(self._unfinished.slot)
            self._unfinished = None

    def occupancy(self) -> Occupancy:
        running = sum(not each.job.is_cancelled for each in self._running())
        return Occupancy(running=running, waiting=self._waiting_inputs())

    def step(self) -> list[Event]:
        lanes = self._lanes
        if self._passes or (len(lanes) > 1 and self._waiting_inputs() >= 2 * len(lanes)):
            return self._step_in_lanes()
        shares = self._plan(STEP_TOKENS)
        return self._commit(lanes[0], shares, lanes[0].forward(_parts(shares), self._threads))

    def prove(self, tokens: int | None) -> None:
        """Embed an input of this length, or of the longest that one pass takes."""
        longest = min(STEP_TOKENS, self._length) if self._causal else self._length
        length = min(tokens or longest, longest)
        inputs = [Input([0] * length, length)]
        self.submit(PoolingJob("", ("", "", ""), inputs, lambda _: Finished("", length, 0)))
        self.step()

    def close(self) -> None:
        self._executor.shutdown()
        for lane in self._lanes:
            lane.close()

    def _running(self) -> list[_Running]:
        in_lanes = [each for _, shares in self._passes.values() for each in shares]
        return [self._unfinished] if self._unfinished else in_lanes

    def _waiting_inputs(self) -> int:
        return sum(len(job.inputs) - job.begun for job in self._waiting.values())

    def _step_in_lanes(self) -> list[Event]:
        """Passes shrink as the work runs out, so that the lanes finish together."""
        count, busy = len(self._lanes), [lane for lane, _ in self._passes.values()]
        for lane in self._lanes:
            if lane not in busy and self._waiting:
                share = sum(job.tokens_left for job in self._waiting.values()) // count
                shares = self._plan(min(max(share, LEAST_STEP_TOKENS), STEP_TOKENS))
                running = self._executor.submit(
                    lane.forward, _parts(shares), self._threads // count
                )
                self._passes[running] = lane, shares
        timeout = MAIL_SECONDS if len(self._passes) < count else None
        events = []
        for done in wait(self._passes, timeout, FIRST_COMPLETED).done:
            lane, shares = self._passes.pop(done)
            events += self._commit(lane, shares, done.result())
        return events

    def _plan(self, budget: int) -> Shares:
        """Requests take turns, an input at a time."""
        shares: Shares = {}
        long, self._unfinished = self._unfinished, None
        slots = [slot for slot in range(SLOTS) if not long or slot != long.slot]
        left = budget // 2 if long else budget  # it keeps half, and short ones pass it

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
            job.tokens_left -= len(each.input.tokens)
            if job.begun == len(job.inputs):
                self._dequeue(job)
        if long:
            shares[long] = min(len(long.input.tokens) - long.done, budget - sum(shares.values()))
        return shares

    def _dequeue(self, job: PoolingJob) -> None:
        del self._waiting[job.request_id]
        self._shares.leave(job.owner)
        self._queries.release(job.request_id)

    def _commit(self, lane: Lane, shares: Shares, rows: list[Rows]) -> list[Event]:
        for (each, count), row in zip(shares.items(), rows, strict=True):
            each.pooled.append((count, row))
            each.done += count
            if each.done < len(each.input.tokens):
                self._unfinished = each
            else:
                each.job.rows[each.index] = self._whole(each)
                if each.job.request_id in self._waiting:
                    self._queries.keep(each.job.request_id, each.input, each.slot)
                lane.clear(each.slot)
        jobs = dict.fromkeys(each.job for each in shares if not each.job.is_cancelled)
        return [job.result() for job in jobs if len(job.rows) == len(job.inputs)]

    def _whole(self, each: _Running) -> Rows:
        counts, vectors = zip(*each.pooled, strict=True)
        if self._pooling == POOLINGS["mean"] and len(vectors) > 1:
            return np.asarray(np.average(vectors, axis=0, weights=counts), np.float32)
        return each.pooled[0 if self._pooling == POOLINGS["cls"] else -1][1]


def _parts(shares: Shares) -> list[Part]:
    return [
        Part(each.input, each.slot, range(each.done, each.done + count))
        for each, count in shares.items()
    ]


def _lane_count(described: Description, threads: int) -> int:
    if described.model.offloaded_layers or described.context > LANE_CONTEXT:
        return 1
    return max(count for count in range(1, MOST_LANES + 1) if threads % count == 0)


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
    """Only a context can tell, since some architectures leave it out of their files."""
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = params.n_batch = params.n_ubatch = SLOTS
    params.embeddings, params.pooling_type = True, described.pooling
    context = described.model.open_context(params)
    causal = bool(llama_cpp.llama_get_causal_attn(context))
    llama_cpp.llama_free(context)
    return causal
