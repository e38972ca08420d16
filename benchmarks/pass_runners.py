"""A model and its KV cache, with no server: on our kernels, llama.cpp's or ik_llama.cpp's."""

import ctypes
import subprocess
import time
from pathlib import Path
from typing import NamedTuple, Protocol

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.kernels.binding import InstructionSet, Kernels, install
from gateway.engines.llamacpp.model import LlamaModel

BATCH_TOKENS = 512


class Token(NamedTuple):
    id: int
    sequence: int
    position: int
    wants_logits: bool


class Runner(Protocol):
    def forward(self, tokens: list[Token]) -> float:
        """Returns the seconds that the pass took."""

    def remove(self, sequence: int, first: int, end: int = -1) -> None: ...

    def duplicate(self, source: int, target: int) -> None:
        """Give the target its own copy of the source's cells."""

    def share(self, source: int, target: int, length: int) -> None:
        """Replace the target's first cells with the source's, if sequences can share any."""


def installed_kernels() -> Kernels:
    if isinstance(kernels := install(), str):
        raise SystemExit(f"There are no kernels to measure: {kernels}.")
    return kernels


def load(gguf: Path, isa: InstructionSet | None) -> LlamaModel:
    packed_for = isa if isa and isa.has_products else None
    return LlamaModel(gguf, [], None, lambda _: None, mapped=False, packed_for=packed_for)


class LlamaRunner:
    """A pool with flash attention, or else a cache for each sequence without it."""

    def __init__(
        self,
        model: LlamaModel,
        isa: InstructionSet | None,
        threads: int,
        cells: int,
        sequences: int,
        *,
        pooled: bool = True,
    ) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max = cells, sequences
        params.n_batch = params.n_ubatch = BATCH_TOKENS
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified, params.flash_attn_type = pooled, int(pooled)
        self._model, self._isa, self._pooled = model, isa, pooled
        self._context = model.open_context(params)
        memory = llama_cpp.llama_get_memory(self._context)
        batch = llama_cpp.llama_batch_ext_init(self._context)
        assert memory
        assert batch
        self._memory, self._batch = memory, batch

    def forward(self, tokens: list[Token]) -> float:
        installed_kernels().set_attention(self._isa)
        llama_cpp.llama_batch_ext_clear(self._batch)
        for token in tokens:
            index = library.add_token(self._batch, token.sequence, token.id, token.position)
            llama_cpp.llama_batch_ext_set_output_logits(self._batch, index, token.wants_logits)
        started = time.perf_counter()
        library.process(self._context, self._batch)
        return time.perf_counter() - started

    def logits(self, index: int) -> NDArray[np.float32]:
        first = llama_cpp.llama_get_logits_ith(self._context, index)
        return np.ctypeslib.as_array(first, (self._model.vocabulary_size,)).copy()

    def remove(self, sequence: int, first: int, end: int = -1) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, sequence, first, end)

    def duplicate(self, source: int, target: int) -> None:
        size = llama_cpp.llama_state_seq_get_size(self._context, source)
        state = (ctypes.c_uint8 * size)()
        llama_cpp.llama_state_seq_get_data(self._context, state, size, source)
        if not llama_cpp.llama_state_seq_set_data(self._context, state, size, target):
            raise RuntimeError(library.take_errors())

    def share(self, source: int, target: int, length: int) -> None:
        if self._pooled:
            self.remove(target, 0, length)
            llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)


class IkRunner:
    """`program` is ik_passes.cpp, compiled."""

    def __init__(
        self, program: Path, gguf: Path, threads: int, cells: int, sequences: int, *, repacked: bool
    ) -> None:
        self._process = subprocess.Popen(
            list(map(str, [program, gguf, threads, cells, sequences, int(repacked)])),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def forward(self, tokens: list[Token]) -> float:
        return self._send("pass", *(int(field) for token in tokens for field in token))

    def remove(self, sequence: int, first: int, end: int = -1) -> None:
        self._send("remove", sequence, first, end)

    def duplicate(self, source: int, target: int) -> None:
        self._send("duplicate", source, target)

    def share(self, source: int, target: int, length: int) -> None:
        self.remove(target, 0, length)
        self._send("share", source, target, length)

    def close(self) -> None:
        self._process.communicate()

    def _send(self, *words: object) -> float:
        assert self._process.stdin
        assert self._process.stdout
        print(*words, file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith("seconds "):
                return float(line.split()[1])
        raise RuntimeError("ik_llama.cpp has stopped")
