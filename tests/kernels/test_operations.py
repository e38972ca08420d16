"""The installed kernels, as ggml calls them, against float64 on weights that `gguf` decodes."""

from contextlib import closing

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.engines.llamacpp.kernels.binding import PACKED_KINDS, TensorType, packing
from gateway.engines.llamacpp.kernels.check import random_weights
from gateway.engines.llamacpp.kernels.graph import Graph
from gateway.engines.llamacpp.library import call

RANDOM = st.integers(0, 2**32).map(np.random.default_rng)
KINDS, THREADS = st.sampled_from(PACKED_KINDS), st.integers(1, 16)


def decoded(blocks, kind):
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType(kind)).astype(np.float64)


def exact_inputs(random, shape):
    """Bytes hold these without rounding."""
    inputs = random.integers(-127, 128, shape).astype(np.float32)
    inputs[..., ::32] = 127
    return inputs


def packed(graph, kernels, isa, blocks, kind, name=""):
    with packing(isa, embeddings=True):
        return graph.tensor(blocks, kind, buffer_type=kernels.buffer_type, name=name)


def computed_by_us(graph, kernels, result, shape):
    before = kernels.operations
    values = graph.compute(result).reshape(shape)
    assert kernels.operations == before + 1
    return values


@settings(max_examples=40)
@given(RANDOM, KINDS, THREADS, st.integers(1, 70), st.integers(1, 3), st.integers(1, 19))
def test_a_product(kernels, product_sets, random, kind, threads, rows, sequences, tokens):
    blocks = random_weights(random, kind, (rows, 576 if kind == TensorType.Q8_0 else 512))
    weights = decoded(blocks, kind)
    inputs = exact_inputs(random, (sequences, tokens, weights.shape[1]))
    for isa in product_sets:
        with closing(Graph(threads)) as graph:
            arguments = packed(graph, kernels, isa, blocks, kind), graph.tensor(inputs)
            result = graph.operation("mul_mat", *arguments)
            found = computed_by_us(graph, kernels, result, (sequences, tokens, rows))
        np.testing.assert_allclose(found, inputs @ weights.T, atol=2e-4)


@settings(max_examples=40)
@given(RANDOM, KINDS, THREADS, st.integers(1, 19), st.sampled_from([1, 3]))
def test_a_mixtures_product(kernels, product_sets, random, kind, threads, tokens, own_inputs):
    blocks = random_weights(random, kind, (5, 40, 256))
    inputs = exact_inputs(random, (tokens, own_inputs, 256))
    experts = random.integers(-1, 5, (tokens, 3), np.int32)
    expected = (decoded(blocks, kind)[experts] @ inputs[..., None])[..., 0]
    expected[experts < 0] = 0
    for isa in product_sets:
        with closing(Graph(threads)) as graph:
            weights = packed(graph, kernels, isa, blocks, kind)
            arguments = weights, graph.tensor(inputs), graph.tensor(experts)
            result = graph.operation("mul_mat_id", *arguments)
            found = computed_by_us(graph, kernels, result, expected.shape)
        np.testing.assert_allclose(found, expected, atol=2e-4)


@settings(max_examples=20)
@given(RANDOM, KINDS, THREADS, st.integers(0, 3000), st.integers(1, 3000))
def test_packed_embeddings_read_back(kernels, product_sets, random, kind, threads, offset, size):
    blocks, tokens = random_weights(random, kind, (45, 512)), random.integers(0, 45, 7, np.int32)
    with closing(Graph(threads)) as graph:
        table = packed(graph, kernels, product_sets[0], blocks, kind, "token_embd.weight")
        assert graph.read(table, size, offset) == blocks.tobytes()[offset : offset + size]
        result = graph.operation("get_rows", table, graph.tensor(tokens))
        found = computed_by_us(graph, kernels, result, (7, 512))
    np.testing.assert_allclose(found, decoded(blocks, kind)[tokens], atol=1e-7)


def attention(queries, keys, values, bias):
    """For one slice. Each head of the cells serves two of the queries'."""
    scores = 0.1 * queries @ keys.repeat(2, 0).swapaxes(1, 2) + bias
    weights = np.exp(scores - scores.max(2, keepdims=True))
    return (weights / weights.sum(2, keepdims=True) @ values.repeat(2, 0)).swapaxes(0, 1)


@settings(max_examples=40)
@given(
    RANDOM,
    THREADS,
    st.sampled_from([TensorType.F16, TensorType.Q8_0]),
    st.sampled_from([64, 128, 256]),
    st.integers(1, 4),
    st.integers(1, 40),
)
def test_attention_over_lists_of_cells(kernels, random, threads, kind, size, slices, tokens):
    queries = random.standard_normal((slices, 6, tokens, size), np.float32)
    stored = gguf.quantize(random.standard_normal((2, 3, 90, size), np.float32), kind)
    keys, values = decoded(stored, kind)
    lists = np.array([[*random.permutation(90)[:60], -1, -1] for _ in range(slices)], np.int32)
    mask = np.where(random.random((slices, 1, tokens, 62)) < 0.8, 0, -np.inf).astype(np.float16)
    expected = [
        attention(own, keys[:, cells[:60]], values[:, cells[:60]], bias[..., :60])
        for own, cells, bias in zip(queries, lists, mask, strict=True)
    ]
    for isa in kernels.instruction_sets:
        kernels.set_attention(isa)
        with closing(Graph(threads)) as graph:
            pool = [graph.tensor(each.view(np.uint8), kind) for each in stored]
            arguments = graph.tensor(queries), *pool, graph.tensor(mask), graph.tensor(lists)
            result = graph.operation("flash_attn_ext_rows", *arguments, 0.1, 0.0, 0.0)
            found = computed_by_us(graph, kernels, result, np.shape(expected))
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("oddity", ["a late bias", "ALiBi", "a soft cap", "sinks", "heads of 72"])
def test_attention_that_the_kernels_do_not_know_is_left_to_ggml(kernels, oddity):
    def compute(isa):
        random, size = np.random.default_rng(0), 72 if oddity == "heads of 72" else 64
        mask = np.zeros((70, 30), np.float16)
        mask[-1, 3] = 2.5 * (oddity == "a late bias")
        kernels.set_attention(isa)
        with closing(Graph(threads=3)) as graph:
            queries = graph.tensor(random.standard_normal((2, 70, size), np.float32))
            pool = graph.tensor(random.standard_normal((2, 30, size)).astype(np.float16))
            options = 8.0 * (oddity == "ALiBi"), 1.0 * (oddity == "a soft cap")
            arguments = queries, pool, pool, graph.tensor(mask), 0.1, *options
            sinks = graph.tensor(np.ones(2, np.float32)) if oddity == "sinks" else None
            result = graph.operation("flash_attn_ext", *arguments)
            call("ggml_flash_attn_ext_add_sinks", None, result, sinks)
            return graph.compute(result)

    before = kernels.operations
    assert (compute(kernels.instruction_sets[0]) == compute(None)).all()
    assert kernels.operations == before


@settings(max_examples=30)
@given(RANDOM, THREADS, st.lists(st.integers(1, 19), min_size=4, max_size=4))
def test_a_cast_of_permuted_rows_rounds_to_the_nearest_half(kernels, random, threads, shape):
    shape[-1] *= 2  # the result is read as floats, each of two halves
    floats = random.standard_normal(shape, np.float32)
    kernels.set_attention(kernels.instruction_sets[0])
    with closing(Graph(threads)) as graph:
        permuted = graph.operation("permute", graph.tensor(floats), 0, 2, 1, 3)
        result = graph.operation("cast", permuted, int(TensorType.F16))
        found = computed_by_us(graph, kernels, result, -1).view(np.float16)
    np.testing.assert_array_equal(found, floats.swapaxes(1, 2).astype(np.float16).ravel())
