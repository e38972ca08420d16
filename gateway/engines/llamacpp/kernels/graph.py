"""Computes single operations on llama.cpp's CPU backend, by the same path as a model's pass."""

import ctypes
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.engines.llamacpp.kernels.binding import TensorType
from gateway.engines.llamacpp.library import call

KINDS = {"float32": TensorType.F32, "float16": TensorType.F16, "int32": TensorType.I32}
HEADER_BYTES = 2**20  # for the graph and its tensors' descriptions


class _ContextParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


def _pointer(name: str, *arguments: Any) -> c_void_p:
    return c_void_p(call(name, c_void_p, *arguments))


class Graph:
    """Shapes are numpy's, with the innermost dimension last."""

    def __init__(self, threads: int) -> None:
        self._context = _pointer("ggml_init", _ContextParams(HEADER_BYTES, None, True))
        self._backend = _pointer("ggml_backend_init_by_type", c_int(0), None)
        call("ggml_backend_cpu_set_n_threads", None, self._backend, threads)
        self._buffers: list[c_void_p] = []

    def tensor(
        self,
        values: NDArray[Any],
        kind: TensorType | None = None,
        *,
        buffer_type: int | None = None,
        name: str = "",
    ) -> c_void_p:
        """Make a tensor. With `kind`, the values are the bytes of quantised rows."""
        shape = list(values.shape)
        if kind is not None:
            shape[-1] = shape[-1] // kind.block_bytes * kind.block_values
        sizes = (c_int64 * len(shape))(*reversed(shape))
        kind = KINDS[values.dtype.name] if kind is None else kind
        tensor = _pointer("ggml_new_tensor", self._context, int(kind), len(shape), sizes)
        call("ggml_set_name", None, tensor, name.encode())
        self._allocate(buffer_type)
        data = np.ascontiguousarray(values)
        span = c_size_t(0), c_size_t(data.nbytes)
        call("ggml_backend_tensor_set", None, tensor, c_void_p(data.ctypes.data), *span)
        return tensor

    def operation(self, name: str, *arguments: c_void_p | float | None) -> c_void_p:
        """Add an operation from ggml.h, named without its `ggml_` prefix."""
        typed = [c_float(each) if isinstance(each, float) else each for each in arguments]
        return _pointer(f"ggml_{name}", self._context, *typed)

    def compute(self, result: c_void_p) -> NDArray[np.float32]:
        """Compute the tensor, and return its values flattened."""
        self._allocate(None)
        graph = _pointer("ggml_new_graph", self._context)
        call("ggml_build_forward_expand", None, graph, result)
        if status := call("ggml_backend_graph_compute", c_int, self._backend, graph):
            raise RuntimeError(f"ggml failed to compute ({status})")
        return np.frombuffer(self.read(result, call("ggml_nbytes", c_size_t, result)), np.float32)

    def read(self, tensor: c_void_p, size: int, offset: int = 0) -> bytes:
        data = ctypes.create_string_buffer(size)
        call("ggml_backend_tensor_get", None, tensor, data, c_size_t(offset), c_size_t(size))
        return data.raw

    def close(self) -> None:
        for buffer in self._buffers:
            call("ggml_backend_buffer_free", None, buffer)
        call("ggml_backend_free", None, self._backend)
        call("ggml_free", None, self._context)

    def _allocate(self, buffer_type: int | None) -> None:
        """Allocate the tensors that have no memory yet."""
        kind = c_void_p(buffer_type) if buffer_type else _pointer("ggml_backend_cpu_buffer_type")
        if buffer := _pointer("ggml_backend_alloc_ctx_tensors_from_buft", self._context, kind):
            self._buffers.append(buffer)
