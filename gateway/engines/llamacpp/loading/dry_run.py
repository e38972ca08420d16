"""The sizes of a context's buffers, from a load of llama.cpp's that allocates nothing.

Its C API does not give them, so they are read from its log.
"""

import re
from dataclasses import dataclass

import llama_cpp

from gateway.engines.llamacpp import library
from gateway.engines.llamacpp.model import LlamaModel

MIB = 2**20
_CACHE = re.compile(r"llama_kv_cache: size = +([\d.]+) MiB \( *(\d+) cells, *(\d+) layers")
_STATES = re.compile(r"llama_memory_recurrent: size = +([\d.]+) MiB \( *(\d+) cells.* (\d+) rs_seq")
_COMPUTE = re.compile(r"compute buffer size = +([\d.]+) MiB")


@dataclass(frozen=True)
class Buffers:
    cell: float
    """The bytes of one token's keys and values, in all layers."""
    layer_cell: float
    """The same, in one layer."""
    state: float
    compute: int
    """The largest compute buffer of any device, in bytes."""
    has_memory: bool


def dry_run(model: LlamaModel, params: llama_cpp.llama_context_params) -> Buffers:
    """Return the sizes of a context's buffers. The model must be opened with `header_only`."""
    lines: list[str] = []
    with library.listening(lines.append):
        context = model.open_context(params)
    has_memory = bool(llama_cpp.llama_get_memory(context))
    llama_cpp.llama_free(context)
    log = "\n".join(lines)
    caches = [(float(size) * MIB / int(n), int(layers)) for size, n, layers in _CACHE.findall(log)]
    states = _STATES.findall(log)
    return Buffers(
        cell=sum(cell for cell, _ in caches),
        layer_cell=max((cell / layers for cell, layers in caches if layers), default=0),
        state=sum(float(size) * MIB / int(n) / (1 + int(depth)) for size, n, depth in states),
        compute=int(MIB * max(map(float, _COMPUTE.findall(log)), default=0)),
        has_memory=has_memory,
    )
