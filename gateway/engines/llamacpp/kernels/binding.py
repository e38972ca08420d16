"""Loads the compiled kernels, hooks them into llama.cpp, and switches them on and off."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import llama_cpp

from gateway.engines.llamacpp import library

LIBRARY = Path(__file__).with_name("libkernels.so")
OFF = -1


class TensorType(IntEnum):
    """ggml_type."""

    F32 = llama_cpp.GGML_TYPE_F32
    F16 = llama_cpp.GGML_TYPE_F16
    Q8_0 = llama_cpp.GGML_TYPE_Q8_0
    Q4_K = llama_cpp.GGML_TYPE_Q4_K
    Q5_K = llama_cpp.GGML_TYPE_Q5_K
    Q6_K = llama_cpp.GGML_TYPE_Q6_K
    I32 = llama_cpp.GGML_TYPE_I32

    @property
    def block_values(self) -> int:
        return int(library.call("ggml_blck_size", ctypes.c_int64, self))

    @property
    def block_bytes(self) -> int:
        return int(library.call("ggml_type_size", ctypes.c_size_t, self))


PACKED_KINDS = (TensorType.Q4_K, TensorType.Q5_K, TensorType.Q6_K, TensorType.Q8_0)


@dataclass(frozen=True)
class InstructionSet:
    name: str
    rank: int
    has_products: bool


class Kernels:
    """The compiled kernels. Their switches apply to the whole process, which serves one entry."""

    def __init__(self, handle: ctypes.CDLL) -> None:
        self._handle = handle
        handle.kernels_isa_name.restype = ctypes.c_char_p
        handle.kernels_isa_has_products.restype = ctypes.c_bool
        handle.kernels_buffer_type.restype = ctypes.c_void_p
        handle.kernels_operations.restype = ctypes.c_int64
        names = takewhile(bool, map(handle.kernels_isa_name, count()))
        self.instruction_sets = [
            InstructionSet(name.decode(), rank, handle.kernels_isa_has_products(rank))
            for rank, name in enumerate(names)
        ]
        """The instruction sets that this CPU has, the fastest first."""
        self.buffer_type: int = handle.kernels_buffer_type()
        self.attention: InstructionSet | None = None

    @property
    def operations(self) -> int:
        """How many operations the kernels have computed in this process."""
        return int(self._handle.kernels_operations())

    def set_attention(self, isa: InstructionSet | None) -> None:
        self.attention = isa
        self._handle.kernels_set_attention(isa.rank if isa else OFF)

    def set_packing(self, isa: InstructionSet | None, *, embeddings: bool = False) -> None:
        self._handle.kernels_set_packing(isa.rank if isa else OFF, embeddings)


@cache
def install() -> Kernels | str:
    """Return the kernels, switched off, or why there are none. Call it before any model loads."""
    library.start()
    if not LIBRARY.exists():
        return "they were not compiled. Install a C++ compiler, and then the gateway again"
    try:
        handle = ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        return f"they cannot be loaded: {error}"
    kernels = Kernels(handle)
    if not kernels.instruction_sets:
        return "this CPU has no AVX2"
    handle.kernels_install.restype = ctypes.c_char_p
    refusal: bytes | None = handle.kernels_install(ctypes.c_void_p(library.symbols._handle))
    return refusal.decode() if refusal else kernels


@contextmanager
def packing(isa: InstructionSet | None, *, embeddings: bool = False) -> Iterator[None]:
    """Pack the weights that load within the block for this instruction set, if one is given."""
    kernels = install()
    if isinstance(kernels, str):
        yield
        return
    kernels.set_packing(isa, embeddings=embeddings)
    try:
        yield
    finally:
        kernels.set_packing(None)
