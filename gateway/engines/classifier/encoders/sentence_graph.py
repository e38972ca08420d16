"""Writes a BERT checkpoint as an int8 ONNX graph, and its word vectors as an int8 table."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from pydantic import BaseModel, PositiveInt
from safetensors import safe_open

from gateway.weights.json_file import read_json

# Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
# Using this range everywhere gives every CPU the features that the head was trained on.
WEIGHT_RANGE = 63
ROWS_AT_ONCE = 8192
POOLED_DEPTHS = 3  # lower layers keep the wording, which the last one is trained to forget
MICROSOFT = "com.microsoft"


class _Config(BaseModel):
    model_type: Literal["bert"]
    hidden_act: Literal["gelu"]
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    vocab_size: PositiveInt
    layer_norm_eps: float


def write_words(checkpoint: Path, target: Path) -> None:
    """Write the word vectors as a NumPy file to be mapped, so unused tokens take no memory."""
    config = read_json(checkpoint / "config.json", _Config)
    row = np.dtype([("scale", "<f4"), ("values", "i1", config.hidden_size)])
    with target.open("wb") as file:
        header = {"descr": row.descr, "fortran_order": False, "shape": (config.vocab_size,)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, config.vocab_size, ROWS_AT_ONCE):
            with _open(checkpoint) as weights:  # anew, so that the pages read are let go
                vectors = weights.get_slice("embeddings.word_embeddings.weight")
                chunk = vectors[start : min(start + ROWS_AT_ONCE, config.vocab_size)]
            rows = np.empty(len(chunk), row)
            rows["values"], rows["scale"] = _quantised(chunk, 127)
            file.write(rows.tobytes())


def write_graph(checkpoint: Path, target: Path) -> None:
    """Write the graph from one text's word vectors to its mean hidden states at several depths."""
    config = read_json(checkpoint / "config.json", _Config)
    depth = config.num_hidden_layers
    pooled = {math.ceil(depth * part / POOLED_DEPTHS) for part in range(1, POOLED_DEPTHS + 1)}
    with _open(checkpoint) as weights:
        graph = _Graph(config, weights)
        hidden, means = graph.embed("words"), []
        for layer in range(depth):
            hidden = graph.layer(hidden, f"encoder.layer.{layer}")
            if layer + 1 in pooled:
                means.append(graph.node("ReduceMean", hidden, axes=[1], keepdims=0))
        onnx.save(graph.model(graph.node("Concat", *means, axis=1)), target, format="protobuf")


class _Graph:
    def __init__(self, config: _Config, weights: Any) -> None:
        self._config, self._weights = config, weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def embed(self, words: str) -> str:
        positions = self._weights.get_tensor("embeddings.position_embeddings.weight")
        segment = self._weights.get_tensor("embeddings.token_type_embeddings.weight")[0]
        length = self.node("Shape", words, start=1, end=2)
        table, first = self._constant(positions + segment), self._constant(np.zeros(1, np.int64))
        return self._add_and_norm(words, self.node("Slice", table, first, length), "embeddings")

    def layer(self, hidden: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        query, key, value = (self._linear(hidden, part) for part in parts)
        heads = self._config.num_attention_heads
        mixed = self.node(
            "MultiHeadAttention", query, key, value, domain=MICROSOFT, num_heads=heads
        )
        attended = self._linear(mixed, f"{name}.attention.output.dense")
        hidden = self._add_and_norm(hidden, attended, f"{name}.attention.output")
        wide = self.node(
            "Gelu", self._linear(hidden, f"{name}.intermediate.dense"), domain=MICROSOFT
        )
        return self._add_and_norm(
            hidden, self._linear(wide, f"{name}.output.dense"), f"{name}.output"
        )

    def model(self, output: str) -> onnx.ModelProto:
        shape: list[int | str] = [1, "tokens", self._config.hidden_size]
        inputs = [helper.make_tensor_value_info("words", TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name

    def _tensor(self, name: str) -> str:
        return self._constant(self._weights.get_tensor(name))

    def _linear(self, rows: str, name: str) -> str:
        values, scales = _quantised(self._weights.get_tensor(f"{name}.weight"), WEIGHT_RANGE)
        weight, scale, no_zero_point = self._constant(values.T), self._constant(scales), ""
        inputs = [rows, weight, scale, no_zero_point, self._tensor(f"{name}.bias")]
        return self.node("DynamicQuantizeMatMul", *inputs, domain=MICROSOFT)

    def _add_and_norm(self, residual: str, rows: str, name: str) -> str:
        weight, bias = (self._tensor(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total, epsilon = self.node("Add", residual, rows), self._config.layer_norm_eps
        return self.node("LayerNormalization", total, weight, bias, epsilon=epsilon)


def _quantised(rows: NDArray[Any], largest: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-12).astype(np.float32) / largest
    return np.round(rows / scales[:, None]).astype(np.int8), scales


def _open(checkpoint: Path) -> Any:
    return safe_open(checkpoint / "model.safetensors", framework="numpy")
