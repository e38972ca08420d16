"""A model's KV pool and forward pass: all that the step loop asks of llama.cpp."""

import ctypes

import llama_cpp
import numpy as np

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError
from gateway.sampling.distribution import Row
from gateway.scheduling.plan import Span


class LlamaContext:
    def __init__(
        self, model: LlamaModel, *, cells: int, slots: int, batch_tokens: int, threads: int
    ) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = cells
        params.n_seq_max = params.n_outputs_max = slots
        params.n_batch = params.n_ubatch = max(batch_tokens, slots)
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified = True
        handle = llama_cpp.llama_init_from_model(model.handle, params)
        if not handle:
            raise GatewayError(f"no KV pool of {cells} tokens was made: {library.take_errors()}")
        memory = llama_cpp.llama_get_memory(handle)
        if not memory or llama_cpp.llama_model_has_encoder(model.handle):
            raise GatewayError("it is not a model that generates text from a chat prompt")
        batch = llama_cpp.llama_batch_ext_init(handle)
        vocabulary = llama_cpp.llama_model_get_vocab(model.handle)
        assert batch
        assert vocabulary
        self._handle, self._memory, self._batch = handle, memory, batch
        self._row_type = ctypes.c_float * llama_cpp.llama_vocab_n_tokens(vocabulary)

    def forward(self, spans: list[Span]) -> list[Row]:
        batch, outputs, index = self._batch, [], -1
        llama_cpp.llama_batch_ext_clear(batch)
        for span in spans:
            for position, token in enumerate(span.tokens, span.position):
                index = llama_cpp.llama_batch_ext_add_token(batch, span.slot, token)
                if index < 0:
                    raise RuntimeError(f"llama.cpp refused a token for its batch ({index})")
                llama_cpp.llama_batch_ext_set_pos(
                    batch, index, ctypes.byref(llama_cpp.llama_pos(position))
                )
            if span.wants_logits:
                llama_cpp.llama_batch_ext_set_output_logits(batch, index, True)
                outputs.append(index)
        status = llama_cpp.llama_process(self._handle, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch)
        if status:
            raise RuntimeError(f"llama.cpp failed to decode ({status}): {library.take_errors()}")
        return [self._logits(index) for index in outputs]

    def truncate(self, slot: int, length: int) -> None:
        if not llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1):
            raise RuntimeError(f"llama.cpp cannot cut a sequence back to {length} tokens")

    def share(self, source: int, target: int, length: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._handle)

    def _logits(self, index: int) -> Row:
        """A view of llama.cpp's own buffer, not a copy."""
        first = llama_cpp.llama_get_logits_ith(self._handle, index)
        row = ctypes.cast(first, ctypes.POINTER(self._row_type)).contents
        return np.frombuffer(row, np.float32)
