"""A GGUF's header, through ggml's reader. Python's takes seconds over a large vocabulary."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from pathlib import Path

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.library import call
from gateway.errors import GatewayError
from gateway.weights.variants import part_names

GETTERS = {4: ("gguf_get_val_u32", c_uint32), 5: ("gguf_get_val_i32", c_int)}
STRING = 8  # these are gguf_type


class _InitParams(ctypes.Structure):
    _fields_ = [("no_alloc", c_bool), ("ctx", ctypes.POINTER(c_void_p))]


class _TensorStart(ctypes.Structure):
    _fields_ = [("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4)]


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    """Four dimensions, with the row length first."""
    size: int
    kind: int
    """The ggml_type."""


@dataclass(frozen=True)
class GgufHeader:
    metadata: dict[str, str | int | None]
    """Only strings and whole numbers are read."""
    tensors: dict[str, Tensor]

    def number(self, key: str) -> int:
        value = self.metadata.get(key)
        return value if isinstance(value, int) else 0

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors.values())


def read_header(path: Path) -> GgufHeader:
    """Read a GGUF's header, including the tensors of all its parts."""
    first, *others = (_read_part(path.with_name(name)) for name in part_names(path.name))
    for part in others:
        first.tensors.update(part.tensors)
    return first


def _read_part(path: Path) -> GgufHeader:
    library.start()
    shapes = c_void_p()
    params = _InitParams(no_alloc=True, ctx=ctypes.pointer(shapes))
    file = c_void_p(call("gguf_init_from_file", c_void_p, os.fsencode(path), params))
    if not file:
        raise GatewayError(f"llama.cpp cannot read {path}: {library.take_errors()}")
    try:
        keys = map(c_int64, range(call("gguf_get_n_kv", c_int64, file)))
        metadata = {_text("gguf_get_key", file, key): _value(file, key) for key in keys}
        header = GgufHeader(metadata, {})
        end = 0
        for index in map(c_int64, range(call("gguf_get_n_tensors", c_int64, file))):
            name = call("gguf_get_tensor_name", c_char_p, file, index)
            tensor = call("ggml_get_tensor", ctypes.POINTER(_TensorStart), shapes, name).contents
            size = call("gguf_get_tensor_size", c_size_t, file, index)
            header.tensors[name.decode(errors="replace")] = Tensor(
                tuple(tensor.ne), size, tensor.type
            )
            end = call("gguf_get_tensor_offset", c_size_t, file, index) + size
        if end and path.stat().st_size < call("gguf_get_data_offset", c_size_t, file) + end:
            raise GatewayError(f"{path} is cut short: its header promises more data")
        return header
    finally:
        call("gguf_free", None, file)
        call("ggml_free", None, shapes)


def _value(file: c_void_p, key: c_int64) -> str | int | None:
    kind = call("gguf_get_kv_type", c_int, file, key)
    if kind in GETTERS:
        getter, result = GETTERS[kind]
        return int(call(getter, result, file, key))
    return _text("gguf_get_val_str", file, key) if kind == STRING else None


def _text(getter: str, file: c_void_p, key: c_int64) -> str:
    return str(call(getter, c_char_p, file, key), errors="replace")
