"""GGUFs with real models' dimensions and no weights. They are sparse files, and take no disk."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Kind = gguf.GGMLQuantizationType
Shapes = dict[str, list[int]]


@dataclass(frozen=True)
class Dimensions:
    architecture: str
    kind: Kind
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head: int = 128
    vocabulary: int = 151_936
    tied: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


EXPERTS = {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768}
VISION = {"rope.dimension_sections": [24, 20, 20, 0], "n_deepstack_layers": 3}
HYBRID = {
    "full_attention_interval": 4,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 48,
    "ssm.inner_size": 6144,
}
MODELS = {
    "Qwen3-0.6B": Dimensions("qwen3", Kind.Q8_0, 28, 1024, 3072, 16, 8, tied=True),
    "Qwen3-30B-A3B": Dimensions("qwen3moe", Kind.Q4_K, 48, 2048, 6144, 32, 4, settings=EXPERTS),
    "Qwen3-VL-8B": Dimensions("qwen3vl", Kind.Q4_K, 36, 4096, 12_288, 32, 8, settings=VISION),
    "Qwen3.5-27B": Dimensions(
        "qwen35", Kind.Q4_K, 64, 5120, 17_408, 24, 4, head=256, vocabulary=248_320, settings=HYBRID
    ),
}


def write_model(path: Path, model: Dimensions, tokenizer: dict[str, Any] | None = None) -> Path:
    metadata, shapes = layout(model)
    metadata |= tokenizer or {"tokenizer.ggml.model": "no_vocab"}
    return _write(path, model.architecture, metadata, shapes, model.kind)


def layout(model: Dimensions) -> tuple[dict[str, Any], Shapes]:
    """Its metadata, without a tokenizer, and the shape of each tensor."""
    settings = {
        "block_count": model.layers,
        "context_length": 40_960,
        "vocab_size": model.vocabulary,
        "embedding_length": model.width,
        "feed_forward_length": model.feed_forward,
        "attention.head_count": model.heads,
        "attention.head_count_kv": model.kv_heads,
        "attention.key_length": model.head,
        "attention.value_length": model.head,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    metadata = {f"{model.architecture}.{k}": v for k, v in (settings | model.settings).items()}
    words = [model.vocabulary, model.width]
    shapes = {"token_embd.weight": words, "output_norm.weight": [model.width]}
    shapes |= {} if model.tied else {"output.weight": words}
    for index in range(model.layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in _layer(model, index).items()}
    return metadata, shapes


def write_projector(path: Path, model: Dimensions) -> Path:
    """That of Qwen3-VL-8B and Qwen3.5-27B."""
    width, inner, merged, depth = 1152, 4304, 4 * 1152, 27
    deep = [8, 16, 24][: model.settings.get("n_deepstack_layers", 0)]
    settings = {
        "projection_dim": model.width,
        "image_size": 768,
        "patch_size": 16,
        "spatial_merge_size": 2,
        "embedding_length": width,
        "feed_forward_length": inner,
        "block_count": depth,
        "attention.head_count": 16,
        "attention.layer_norm_epsilon": 1e-6,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "is_deepstack_layers": [index in deep for index in range(depth)],
    }
    block = {"attn_qkv": [3 * width, width], "attn_out": [width, width], "ln1": [width]}
    block |= {"ffn_up": [inner, width], "ffn_down": [width, inner], "ln2": [width]}
    merger = {"norm": [merged], "fc1": [merged, merged], "fc2": [model.width, merged]}
    layers = {"v.post_ln": [width], "v.patch_embd": [width, 3, 16, 16]}
    layers |= {"mm.0": merger["fc1"], "mm.2": merger["fc2"]}
    layers |= {f"v.blk.{i}.{name}": shape for i in range(depth) for name, shape in block.items()}
    layers |= {f"v.deepstack.{i}.{name}": shape for i in deep for name, shape in merger.items()}
    shapes = {"v.patch_embd.weight.1": [width, 3, 16, 16], "v.position_embd.weight": [2304, width]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    metadata: dict[str, Any] = {f"clip.vision.{key}": value for key, value in settings.items()}
    metadata |= {"clip.has_vision_encoder": True, "clip.projector_type": "qwen3vl_merger"}
    return _write(path, "clip", metadata | {"clip.use_gelu": True}, shapes, Kind.F16)


def _layer(model: Dimensions, index: int) -> Shapes:
    width, own, is_hybrid = model.width, model.settings, model.architecture == "qwen35"
    shapes = {"attn_norm": [width], "post_attention_norm" if is_hybrid else "ffn_norm": [width]}
    if experts := own.get("expert_count"):
        inner = own["expert_feed_forward_length"]
        shapes |= {"ffn_gate_inp": [experts, width], "ffn_down_exps": [experts, width, inner]}
        shapes |= {name: [experts, inner, width] for name in ("ffn_gate_exps", "ffn_up_exps")}
    else:
        shapes |= {name: [model.feed_forward, width] for name in ("ffn_gate", "ffn_up")}
        shapes["ffn_down"] = [width, model.feed_forward]
    bare = {}
    if is_hybrid and (index + 1) % own["full_attention_interval"]:
        inner, heads = own["ssm.inner_size"], own["ssm.time_step_rank"]
        mixed = inner + 2 * own["ssm.group_count"] * own["ssm.state_size"]
        shapes |= {"attn_qkv": [mixed, width], "attn_gate": [inner, width]}
        shapes |= {"ssm_conv1d": [mixed, own["ssm.conv_kernel"]], "ssm_out": [width, inner]}
        shapes |= {"ssm_beta": [heads, width], "ssm_alpha": [heads, width]}
        shapes["ssm_norm"] = [own["ssm.state_size"]]
        bare = {"ssm_a": [heads], "ssm_dt.bias": [heads]}
    else:
        queries, keys = model.heads * model.head, model.kv_heads * model.head
        shapes |= {"attn_q": [queries * (2 if is_hybrid else 1), width]}
        shapes |= {"attn_k": [keys, width], "attn_v": [keys, width]}
        shapes |= {"attn_q_norm": [model.head], "attn_k_norm": [model.head]}
        shapes["attn_output"] = [width, queries]
    return {f"{name}.weight": shape for name, shape in shapes.items()} | bare


def writer_with(path: Path, architecture: str, metadata: dict[str, Any]) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        value_type = gguf.GGUFValueType.get_type(value)
        writer.add_key_value(
            key, value, gguf.GGUFValueType.UINT32 if type(value) is int else value_type
        )
    return writer


def _write(path: Path, name: str, metadata: dict[str, Any], shapes: Shapes, kind: Kind) -> Path:
    writer, total = writer_with(path, name, metadata), 0
    for tensor, shape in shapes.items():
        is_matrix = len(shape) in (2, 3) and shape[-1] > 16 and "position" not in tensor
        own = kind if is_matrix else Kind.F32
        stored = gguf.quant_shape_to_byte_shape(shape, own)
        writer.add_tensor_info(tensor, stored, np.dtype(np.uint8), math.prod(stored), own)
        total += writer.ggml_pad(math.prod(stored), writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, writer.ggml_pad(path.stat().st_size, writer.data_alignment) + total)
    return path
