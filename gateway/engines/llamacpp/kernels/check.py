"""Compares the kernels with llama.cpp's own, on small random operations."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from ctypes import c_void_p

import numpy as np
from numpy.typing import NDArray

from gateway.engines.llamacpp.kernels.binding import (
    PACKED_KINDS,
    InstructionSet,
    Kernels,
    TensorType,
    packing,
)
from gateway.engines.llamacpp.kernels.graph import Graph

# Where each type's block has its half floats, and values that give weights of about ±0.02.
BLOCK_SCALES = {
    TensorType.Q4_K: (0, [1e-4, 7.5e-4]),
    TensorType.Q5_K: (0, [5e-5, 7.75e-4]),
    TensorType.Q6_K: (208, [2e-5]),
    TensorType.Q8_0: (0, [3e-4]),
}
TOLERANCE = 0.03  # of the largest value. llama.cpp rounds more, and sums attention in half floats
HEADS, CELL_HEADS, HEAD_SIZE = 4, 2, 128
CHECKED_CELLS, TIMED_CELLS = 70, 1024
ROUNDS = 3

Values = NDArray[np.float32]


def random_weights(
    random: np.random.Generator, kind: TensorType, shape: Sequence[int]
) -> NDArray[np.uint8]:
    """Return random quantised rows, as a GGUF file stores them."""
    count = math.prod(shape) // kind.block_values
    blocks = random.integers(0, 256, (count, kind.block_bytes), np.uint8)
    start, scales = BLOCK_SCALES[kind]
    blocks[:, start : start + 2 * len(scales)] = np.array(scales, np.float16).view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def disagreement(kernels: Kernels, isa: InstructionSet) -> str | None:
    """Name the first operation that the kernels skip or compute differently from llama.cpp."""
    packed_kinds = PACKED_KINDS if isa.has_products else ()
    for kind in packed_kinds:
        before = kernels.operations
        with packing(isa):
            ours = _product(kind, kernels.buffer_type)
        if kernels.operations == before or not _agree(ours, _product(kind, None)):
            return f"{kind.name} products"
    for kind in (TensorType.F16, TensorType.Q8_0):
        before = kernels.operations
        ours, _ = _attention(kernels, isa, kind, 5, CHECKED_CELLS)
        theirs, _ = _attention(kernels, None, kind, 5, CHECKED_CELLS)
        if kernels.operations == before or not _agree(ours, theirs):
            return f"attention over {kind.name} cells"
    return None


def attends_faster(kernels: Kernels, isa: InstructionSet) -> bool:
    """Return whether the kernels attend faster for one stream, for eight and for a prompt."""

    def seconds(isa: InstructionSet | None, tokens: int) -> float:
        runs = [
            _attention(kernels, isa, TensorType.F16, tokens, TIMED_CELLS) for _ in range(ROUNDS)
        ]
        return min(taken for _, taken in runs)

    return all(seconds(isa, tokens) < seconds(None, tokens) for tokens in (1, 8, 64))


def _agree(ours: Values, theirs: Values) -> bool:
    return bool(np.abs(ours - theirs).max() <= TOLERANCE * np.abs(theirs).max())


def _product(kind: TensorType, buffer_type: int | None) -> Values:
    random = np.random.default_rng(0)
    with closing(Graph(threads=2)) as graph:
        blocks = random_weights(random, kind, (72, 512))
        weights = graph.tensor(blocks, kind, buffer_type=buffer_type)
        inputs = graph.tensor(random.standard_normal((11, 512), np.float32))
        return graph.compute(graph.operation("mul_mat", weights, inputs))


def _attention(
    kernels: Kernels, isa: InstructionSet | None, kind: TensorType, tokens: int, cells: int
) -> tuple[Values, float]:
    """Return a causal pass's result and its CPU seconds, which are steady on a busy machine."""
    random, previous = np.random.default_rng(0), kernels.attention
    hidden = np.arange(cells) > np.arange(cells - tokens, cells)[:, None]
    with closing(Graph(threads=1)) as graph:

        def pool() -> c_void_p:
            shape = CELL_HEADS, cells, HEAD_SIZE
            if kind == TensorType.F16:
                return graph.tensor(random.normal(0, 0.02, shape).astype(np.float16))
            return graph.tensor(random_weights(random, kind, shape), kind)

        queries = graph.tensor(random.normal(0, 50, (HEADS, tokens, HEAD_SIZE)).astype(np.float32))
        mask = graph.tensor(np.where(hidden, -np.inf, 0).astype(np.float16))
        arguments = queries, pool(), pool(), mask, HEAD_SIZE**-0.5, 0.0, 0.0
        result = graph.operation("flash_attn_ext", *arguments)
        kernels.set_attention(isa)
        try:
            started = time.thread_time()
            return graph.compute(result), time.thread_time() - started
        finally:
            kernels.set_attention(previous)
