"""A llama.cpp context that pools, and the queries that a causal reranker keeps in it."""

from dataclasses import dataclass

import llama_cpp
import numpy as np

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.retrieval.inputs import Input
from gateway.engines.llamacpp.retrieval.jobs import Rows
from gateway.weights.keys import SECOND_SEGMENT_KEY

KEPT_QUERIES = 4
QUERY_TOKENS = 256  # with the prompt around it. A longer one is read for each document


@dataclass(frozen=True)
class Part:
    """The tokens of one input that enter a pass."""

    input: Input
    slot: int
    positions: range


class PoolingContext:
    def __init__(
        self, model: LlamaModel, params: llama_cpp.llama_context_params, width: int
    ) -> None:
        self._width, self._second_segment = width, int(model.metadata(SECOND_SEGMENT_KEY) or 0)
        self._handle = model.open_context(params)
        batch = llama_cpp.llama_batch_ext_init(self._handle)
        assert batch
        self._batch = batch

    def forward(self, parts: list[Part]) -> list[Rows]:
        """Run one pass, and return a pooled row for each part."""
        llama_cpp.llama_batch_ext_clear(self._batch)
        for part in parts:
            self._add(part)
        library.process(self._handle, self._batch)
        rows = (llama_cpp.llama_get_embeddings_seq(self._handle, part.slot) for part in parts)
        return [np.ctypeslib.as_array(row, (self._width,)).copy() for row in rows]

    def share(self, source: int, target: int, length: int) -> None:
        if memory := llama_cpp.llama_get_memory(self._handle):
            llama_cpp.llama_memory_seq_cp(memory, source, target, 0, length)

    def clear(self, slot: int) -> None:
        if memory := llama_cpp.llama_get_memory(self._handle):
            llama_cpp.llama_memory_seq_rm(memory, slot, -1, -1)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _add(self, part: Part) -> None:
        for position in part.positions:
            token = part.input.tokens[position]
            if position >= part.input.first_segment:
                token += self._second_segment
            index = library.add_token(self._batch, part.slot, token, position)
            llama_cpp.llama_batch_ext_set_output_embd(self._batch, index, True)


class SharedQueries:
    """A causal reranker reads its prompt and the query once, for all of a request's documents."""

    def __init__(self, context: PoolingContext, spare_slots: range) -> None:
        self._context, self._free = context, list(spare_slots)
        self._kept: dict[str, tuple[int, list[int]]] = {}
        """By request: a slot, and the tokens in it."""

    def keep(self, request_id: str, read: Input, slot: int) -> None:
        """Keep the query's cells from an input that this slot has just read, if there is room."""
        if self._free and request_id not in self._kept and read.first_segment <= QUERY_TOKENS:
            spare = self._free.pop()
            self._context.share(slot, spare, read.first_segment)
            self._kept[request_id] = spare, read.tokens[: read.first_segment]

    def length(self, request_id: str, given: Input) -> int:
        """Count the input's tokens that are kept: none if truncation cut its query elsewhere."""
        _, tokens = self._kept.get(request_id, (0, []))
        is_start = len(given.tokens) > len(tokens) and given.tokens[: len(tokens)] == tokens
        return len(tokens) if is_start else 0

    def share(self, request_id: str, given: Input, slot: int) -> int:
        """Share the kept query's cells with the slot, and return how many there are."""
        if length := self.length(request_id, given):
            self._context.share(self._kept[request_id][0], slot, length)
        return length

    def release(self, request_id: str) -> None:
        if request_id in self._kept:
            slot, _ = self._kept.pop(request_id)
            self._context.clear(slot)
            self._free.append(slot)
