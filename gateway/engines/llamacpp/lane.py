"""A llama.cpp context that pools. An encoder may have several, which share its weights."""

from dataclasses import dataclass

import llama_cpp
import numpy as np

from gateway.chat.retrieval_inputs import Input
from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.pooling import second_segment_offset
from gateway.engines.llamacpp.retrieval import Rows


@dataclass(frozen=True)
class Part:
    """The tokens of one input that enter a pass."""

    input: Input
    slot: int
    positions: range


class Lane:
    """One thread at a time may use it."""

    def __init__(
        self, model: LlamaModel, params: llama_cpp.llama_context_params, width: int
    ) -> None:
        self._width, self._second_segment = width, second_segment_offset(model)
        self._handle = model.open_context(params)
        batch = llama_cpp.llama_batch_ext_init(self._handle)
        assert batch
        self._batch = batch

    def forward(self, parts: list[Part], threads: int) -> list[Rows]:
        """A pooled row for each part."""
        llama_cpp.llama_batch_ext_clear(self._batch)
        for part in parts:
            self._add(part)
        llama_cpp.llama_set_n_threads(self._handle, threads, threads)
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
