"""A model's KV pool and forward pass: all that the step loop asks of llama.cpp."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import llama_cpp
import numpy as np

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.loading.planner import Pool
from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vision.encoder import EncodedImage
from gateway.engines.llamacpp.window import SlidingWindow, joined, separated
from gateway.runtime.kv.tier import BLOCK_TOKENS, Block, Piece
from gateway.runtime.runner import PoolEdit, Rewind, Share, Span, Truncate
from gateway.runtime.scheduling.limits import StepLimits
from gateway.sampling.distribution import Row

KV_TYPES = {"f16": llama_cpp.GGML_TYPE_F16, "q8_0": llama_cpp.GGML_TYPE_Q8_0}
EVERYTHING = 0
RECURRENT_ONLY = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
# From llm_arch_supports_mixed_batch: a batch for these models has either tokens or image cells.
UNMIXED_ARCHITECTURES = {"cogvlm", "deepseek41", "inkling2", "inkling2_loop"}


@dataclass(frozen=True)
class ContextSize:
    cells: int
    slots: int
    batch_tokens: int
    outputs: int
    kv_type: str = "f16"
    rewind_depth: int = 0

    @classmethod
    def of(cls, pool: Pool, limits: StepLimits, kv_type: str, image_tokens: int = 0) -> Self:
        """Size a context. `image_tokens` is the largest image that must fit in one batch."""
        decoded = limits.max_num_seqs + limits.max_draft_tokens
        return cls(
            pool.cells,
            pool.slots,
            batch_tokens=max(decoded + limits.max_num_batched_tokens, image_tokens),
            outputs=decoded + limits.max_scored_tokens,
            kv_type=kv_type,
            rewind_depth=pool.rewind_depth,
        )

    def params(self, threads: int) -> llama_cpp.llama_context_params:
        params: llama_cpp.llama_context_params = llama_cpp.llama_context_default_params()
        # Blocks pass through one more slot. llama.cpp shrinks a batch to the pool's size.
        params.n_ctx = max(self.cells + BLOCK_TOKENS, self.batch_tokens)
        params.n_seq_max = self.slots + 1
        params.n_outputs_max = max(self.outputs, self.slots + 1)
        params.n_batch = params.n_ubatch = max(self.batch_tokens, self.slots + 1)
        params.n_threads = params.n_threads_batch = threads
        params.type_k = params.type_v = KV_TYPES[self.kv_type]
        params.kv_unified = params.swa_full = True
        params.n_rs_seq = self.rewind_depth
        return params


class LlamaContext:
    def __init__(
        self,
        model: LlamaModel,
        size: ContextSize,
        threads: int,
        images: Mapping[int, EncodedImage] | None = None,
    ) -> None:
        handle, slots = model.open_context(size.params(threads)), size.slots
        memory = llama_cpp.llama_get_memory(handle)
        batch = llama_cpp.llama_batch_ext_init(handle)
        assert batch
        assert memory
        self._handle, self._memory, self._batch = handle, memory, batch
        self._row_type = ctypes.c_float * model.vocabulary_size
        self._images = {} if images is None else images
        self._window = SlidingWindow(memory, model.window) if model.window else None
        self._mixes = model.architecture not in UNMIXED_ARCHITECTURES
        self._scratch = slots
        self._no_state = self._get(self._scratch, RECURRENT_ONLY) if model.saves_states else None
        self._positions = [[0] for _ in range(slots)]
        """For each slot and length, the next position. Within an image, it is the image's first."""
        self._image_cells = [0] * slots
        """For each slot that is partway through an image, how many of its cells the slot has."""

    def forward(self, spans: list[Span]) -> list[list[Row]]:
        if not any(map(self._runs_apart, spans)):
            return self._pass(spans)
        apart = {span.slot: self._passes_of(span) for span in spans if self._runs_apart(span)}
        others = [span for span in spans if span.slot not in apart]
        together = iter(self._pass(others) if others else [])
        return [apart[span.slot] if span.slot in apart else next(together) for span in spans]

    def edit(self, edit: PoolEdit) -> None:
        done = True
        match edit:
            case Truncate(slot, length) | Rewind(slot, length):
                del self._positions[slot][length + 1 :]
                self._image_cells[slot] = 0
                if isinstance(edit, Truncate):
                    self._clear_state(slot)  # it cannot be cut back, so a saved one will follow
                end = self._positions[slot][-1]
                done = llama_cpp.llama_memory_seq_rm(self._memory, slot, end, -1)
                if self._window:
                    self._window.cut(slot, end)
            case Share(source, target, length):
                positions = self._positions[target] = self._positions[source][: length + 1]
                llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, positions[-1])
                self._keep(target)
        if not done:
            raise RuntimeError(f"llama.cpp failed to {edit}: {library.take_errors()}")

    def save(self, slot: int, block: Block) -> memoryview:
        if not block.tokens:
            return self._get(slot, RECURRENT_ONLY)
        first, last = self._positions[slot][block.start], self._positions[slot][block.end]
        if not self._window:
            return self._save_cells(slot, first, last)
        return joined([self._save_cells(slot, *part) for part in self._window.parts(first, last)])

    def load(self, slot: int, piece: Piece, data: memoryview) -> bool:
        if not (tokens := piece.tokens):
            return self._set(slot, RECURRENT_ONLY, data)
        positions = self._positions[slot]
        first = positions[-1]
        if tokens[0] < 0:
            for token in tokens:
                self._count_image_cell(slot, token)
        else:
            positions += range(first + 1, first + 1 + len(tokens))
        parts = separated(data) if self._window else [data]
        return all(self._load_cells(slot, first, positions[-1], part) for part in parts)

    def synchronize(self) -> None:
        llama_cpp.llama_synchronize(self._handle)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _runs_apart(self, span: Span) -> bool:
        images = (self._images[token] for token in span.tokens if token < 0)
        return any(not (image.is_causal and self._mixes) for image in images)

    def _passes_of(self, span: Span) -> list[Row]:
        """Run one pass for each run of text or image cells. Only the last may give logits."""
        runs = [list(run) for _, run in groupby(span.tokens, key=lambda token: min(token, 0))]
        for tokens in runs:
            part = Span(span.slot, tokens, span.outputs if tokens is runs[-1] else 0)
            is_causal = tokens[0] >= 0 or self._images[tokens[0]].is_causal
            rows = self._pass([part])[0] if is_causal else self._non_causal_pass(part)
        return [row.copy() for row in rows]  # the next pass overwrites them

    def _non_causal_pass(self, span: Span) -> list[Row]:
        """Count a non-causal image's slices, and compute it whole when the last one arrives.

        Nothing shares or saves a part of an image, so no one misses the cells meanwhile.
        """
        slot, token = span.slot, span.tokens[0]
        cells, counted = len(self._images[token].embeddings), self._image_cells[slot]
        if counted + len(span.tokens) < cells:
            for _ in span.tokens:
                self._count_image_cell(slot, token)
            return []
        del self._positions[slot][len(self._positions[slot]) - counted :]
        self._image_cells[slot] = 0
        llama_cpp.llama_set_causal_attn(self._handle, False)
        (rows,) = self._pass([Span(slot, [token] * cells, span.outputs)])
        llama_cpp.llama_set_causal_attn(self._handle, True)
        return rows

    def _pass(self, spans: list[Span]) -> list[list[Row]]:
        outputs, index = [], -1
        llama_cpp.llama_batch_ext_clear(self._batch)
        for span in spans:
            for token in span.tokens:
                index = (self._add_token if token >= 0 else self._add_image_cell)(span.slot, token)
                if index < 0:
                    raise RuntimeError(f"llama.cpp refused a token for its batch ({index})")
            outputs.append(range(index + 1 - span.outputs, index + 1))
            for each in outputs[-1]:
                llama_cpp.llama_batch_ext_set_output_logits(self._batch, each, True)
        library.process(self._handle, self._batch)
        for span in spans:
            self._keep(span.slot)
        return [[self._logits(index) for index in indexes] for indexes in outputs]

    def _keep(self, slot: int) -> None:
        if self._window:
            self._window.keep(slot)

    def _save_cells(self, slot: int, first: int, last: int) -> memoryview:
        llama_cpp.llama_memory_seq_cp(self._memory, slot, self._scratch, first, last)
        self._clear_state(self._scratch)
        data = self._get(self._scratch, EVERYTHING)
        llama_cpp.llama_memory_seq_rm(self._memory, self._scratch, -1, -1)
        return data

    def _load_cells(self, slot: int, first: int, last: int, data: memoryview) -> bool:
        """Load cells through the scratch slot, since llama.cpp's load replaces a whole slot."""
        loaded = self._set(self._scratch, EVERYTHING, data)
        llama_cpp.llama_memory_seq_cp(self._memory, self._scratch, slot, first, last)
        llama_cpp.llama_memory_seq_rm(self._memory, self._scratch, -1, -1)
        self._keep(slot)
        return loaded

    def _get(self, slot: int, part: int) -> memoryview:
        size = llama_cpp.llama_state_seq_get_size_ext(self._handle, slot, part)
        data = np.empty(size, np.uint8).data
        if not llama_cpp.llama_state_seq_get_data_ext(self._handle, _bytes(data), size, slot, part):
            raise RuntimeError(f"llama.cpp failed to save a block: {library.take_errors()}")
        return data

    def _set(self, slot: int, part: int, data: memoryview) -> bool:
        restore = llama_cpp.llama_state_seq_set_data_ext
        return bool(restore(self._handle, _bytes(data), len(data), slot, part) == len(data))

    def _clear_state(self, slot: int) -> None:
        if self._no_state:
            self._set(slot, RECURRENT_ONLY, self._no_state)

    def _add_token(self, slot: int, token: int) -> int:
        positions = self._positions[slot]
        index = library.add_token(self._batch, slot, token, positions[-1])
        positions.append(positions[-1] + 1)
        return index

    def _add_image_cell(self, slot: int, token: int) -> int:
        image, cell, start = self._images[token], self._image_cells[slot], self._positions[slot][-1]
        row = image.embeddings[cell]
        data = row.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        embedding = llama_cpp.llama_embd(data, 1, len(row))
        index: int = llama_cpp.llama_batch_ext_add_embd(self._batch, slot, embedding)
        position = (llama_cpp.llama_pos * 4)(*image.offsets[cell] + start * image.moves[cell])
        llama_cpp.llama_batch_ext_set_pos(self._batch, index, position)
        self._count_image_cell(slot, token)
        return index

    def _count_image_cell(self, slot: int, token: int) -> None:
        image, start = self._images[token], self._positions[slot][-1]
        self._image_cells[slot] = (self._image_cells[slot] + 1) % len(image.embeddings)
        self._positions[slot].append(start if self._image_cells[slot] else start + image.positions)

    def _logits(self, index: int) -> Row:
        """Return a row of logits as a view of llama.cpp's own buffer, not a copy."""
        first = llama_cpp.llama_get_logits_ith(self._handle, index)
        row = ctypes.cast(first, ctypes.POINTER(self._row_type)).contents
        return np.frombuffer(memoryview(row), np.float32)


def _bytes(data: memoryview) -> Any:
    return np.frombuffer(data, np.uint8).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
