"""Tiny random GGUFs of what cannot be imported: Qwen3.5, Gemma 3, projectors, and a BERT."""

import gguf
import numpy as np
import torch
import transformers

WIDTH = 128
_COMMON = {
    "attn_norm": [WIDTH],
    "post_attention_norm": [WIDTH],
    "ffn_gate": [256, WIDTH],
    "ffn_up": [256, WIDTH],
    "ffn_down": [WIDTH, 256],
}
_RECURRENT = {
    "attn_qkv": [128, WIDTH],
    "attn_gate": [64, WIDTH],
    "ssm_conv1d": [128, 4],
    "ssm_beta": [2, WIDTH],
    "ssm_alpha": [2, WIDTH],
    "ssm_norm": [32],
    "ssm_out": [WIDTH, 64],
}
_ATTENTION = {
    "attn_q": [256, WIDTH],
    "attn_k": [64, WIDTH],
    "attn_v": [64, WIDTH],
    "attn_q_norm": [64],
    "attn_k_norm": [64],
    "attn_output": [WIDTH, 128],
}


def write_gguf(path, architecture, metadata, shapes, exact=None):
    """Vectors start near 1 and matrices near 0. `exact` gives tensors that are not random."""
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if type(value) is int else kind)
    tensors = {
        name: random.normal(len(shape) == 1 and "bias" not in name, 0.1, shape)
        for name, shape in shapes.items()
    }
    for name, values in (tensors | (exact or {})).items():
        writer.add_tensor(name, np.asarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def make_hybrid(path, tokenizer_gguf, template):
    fields = gguf.GGUFReader(tokenizer_gguf).fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
    settings = {
        "block_count": 2,
        "full_attention_interval": 2,
        "context_length": 4096,
        "embedding_length": WIDTH,
        "feed_forward_length": 256,
        "attention.head_count": 2,
        "attention.head_count_kv": 1,
        "attention.key_length": 64,
        "attention.value_length": 64,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.dimension_count": 32,
        "rope.dimension_sections": [6, 5, 5, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": 32,
        "ssm.group_count": 1,
        "ssm.time_step_rank": 2,
        "ssm.inner_size": 64,
    }
    size = len(tokenizer["tokenizer.ggml.tokens"])
    shapes = {"token_embd": [size, WIDTH], "output": [size, WIDTH], "output_norm": [WIDTH]}
    for index, layer in enumerate([_RECURRENT, _ATTENTION]):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (_COMMON | layer).items()}
    return write_gguf(
        path,
        "qwen35",
        {f"qwen35.{key}": value for key, value in settings.items()}
        | tokenizer
        | {"tokenizer.chat_template": template},
        {f"{name}.weight": shape for name, shape in shapes.items()},
        # A slow decay, so that a wrong state shows in the logits long after.
        exact={"blk.0.ssm_a": [-0.01, -0.05], "blk.0.ssm_dt.bias": [0, 0]},
    )


def make_mixture(path, tokenizer_gguf):
    """Qwen3's mixture of experts."""
    fields = gguf.GGUFReader(tokenizer_gguf).fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
    settings = {"block_count": 4, "context_length": 4096, "embedding_length": WIDTH}
    settings |= {"feed_forward_length": 256, "expert_feed_forward_length": 64}
    settings |= {"expert_count": 4, "expert_used_count": 2, "attention.head_count": 2}
    settings |= {"attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-6}
    layer = _ATTENTION | {"attn_q": [128, WIDTH], "attn_norm": [WIDTH], "ffn_norm": [WIDTH]}
    layer |= {"ffn_gate_inp": [4, WIDTH], "ffn_down_exps": [4, WIDTH, 64]}
    layer |= {"ffn_gate_exps": [4, 64, WIDTH], "ffn_up_exps": [4, 64, WIDTH]}
    shapes = {
        "token_embd": [len(tokenizer["tokenizer.ggml.tokens"]), WIDTH],
        "output_norm": [WIDTH],
    }
    shapes |= {f"blk.{index}.{name}": shape for index in range(4) for name, shape in layer.items()}
    metadata = {f"qwen3moe.{key}": value for key, value in settings.items()} | tokenizer
    return write_gguf(path, "qwen3moe", metadata, {f"{n}.weight": s for n, s in shapes.items()})


def make_windowed(path, tokenizer_gguf, window=24, markers=()):
    """Gemma 3: two layers with a sliding window, then one without. `markers` become tokens."""
    fields = gguf.GGUFReader(tokenizer_gguf).fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
    tokenizer["tokenizer.ggml.tokens"] += markers
    tokenizer["tokenizer.ggml.token_type"] += [int(gguf.TokenType.CONTROL)] * len(markers)
    settings = {"block_count": 3, "context_length": 4096, "embedding_length": WIDTH}
    settings |= {"feed_forward_length": 256, "attention.layer_norm_rms_epsilon": 1e-6}
    settings |= {"attention.head_count": 2, "attention.head_count_kv": 1}
    settings |= {"attention.sliding_window": window, "attention.sliding_window_pattern": 3}
    layer = _COMMON | _ATTENTION | {"attn_q": [128, WIDTH]}
    layer |= {"ffn_norm": [WIDTH], "post_ffw_norm": [WIDTH]}
    size = len(tokenizer["tokenizer.ggml.tokens"])
    shapes = {"token_embd": [size, WIDTH], "output": [size, WIDTH], "output_norm": [WIDTH]}
    shapes |= {f"blk.{index}.{name}": shape for index in range(3) for name, shape in layer.items()}
    metadata = {f"gemma3.{key}": value for key, value in settings.items()} | tokenizer
    return write_gguf(path, "gemma3", metadata, {f"{n}.weight": s for n, s in shapes.items()})


def make_projector(path):
    settings = {
        "projection_dim": WIDTH,
        "image_size": 128,
        "patch_size": 16,
        "spatial_merge_size": 2,
        "embedding_length": 64,
        "feed_forward_length": 128,
        "block_count": 1,
        "attention.head_count": 2,
        "attention.layer_norm_epsilon": 1e-6,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    layers = {
        "v.blk.0.attn_qkv": [192, 64],
        "v.blk.0.attn_out": [64, 64],
        "v.blk.0.ffn_up": [128, 64],
        "v.blk.0.ffn_down": [64, 128],
        "v.blk.0.ln1": [64],
        "v.blk.0.ln2": [64],
        "v.post_ln": [64],
        "v.patch_embd": [64, 3, 16, 16],
        "mm.0": [256, 256],
        "mm.2": [WIDTH, 256],
    }
    shapes = {"v.patch_embd.weight.1": [64, 3, 16, 16], "v.position_embd.weight": [64, 64]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    metadata = {f"clip.vision.{key}": value for key, value in settings.items()}
    metadata |= {"clip.has_vision_encoder": True, "clip.projector_type": "qwen3vl_merger"}
    return write_gguf(path, "clip", metadata | {"clip.use_gelu": True}, shapes)


def make_siglip(path, kind, side=64, **own_settings):
    """Gemma 3's projector, Idefics3's or Phi-4's. Patches have 8 pixels a side."""
    settings = {"projection_dim": WIDTH, "image_size": side, "patch_size": 8}
    settings |= {"embedding_length": 64, "feed_forward_length": 128, "block_count": 1}
    settings |= {"attention.head_count": 2, "attention.layer_norm_epsilon": 1e-6}
    settings |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "projector.scale_factor": 2}
    block = {f"attn_{name}": [64, 64] for name in ("q", "k", "v", "out")}
    block |= {"ffn_up": [128, 64], "ffn_down": [64, 128], "ln1": [64], "ln2": [64]}
    layers = {f"v.blk.0.{name}": shape for name, shape in block.items()}
    layers |= {"v.post_ln": [64], "v.patch_embd": [64, 3, 8, 8]}
    shapes = {"v.position_embd.weight": [(side // 8) ** 2, 64]}
    if kind == "gemma3":
        shapes |= {"mm.input_projection.weight": [64, WIDTH], "mm.soft_emb_norm.weight": [64]}
    elif kind == "idefics3":
        shapes["mm.model.fc.weight"] = [WIDTH, 256]
    else:
        layers |= {"mm.0": [WIDTH, 64], "mm.2": [WIDTH, WIDTH]}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    metadata = {f"clip.vision.{key}": value for key, value in (settings | own_settings).items()}
    metadata |= {"clip.has_vision_encoder": True, "clip.projector_type": kind}
    return write_gguf(path, "clip", metadata | {"clip.use_gelu": True}, shapes)


def make_bert(path, words):
    """An encoder whose file names its own pooling, and transformers' model of the same weights."""
    sizes = {"hidden_size": 64, "intermediate_size": 128, "max_position_embeddings": 512}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(specials + words), **sizes, **layers)
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 1)
    tensors = {
        names.get_name(name, try_suffixes=(".weight", ".bias")): values.detach().numpy()
        for name, values in model.named_parameters()
    }
    metadata = {
        "bert.block_count": 1,
        "bert.context_length": 512,
        "bert.embedding_length": 64,
        "bert.feed_forward_length": 128,
        "bert.attention.head_count": 2,
        "bert.attention.layer_norm_epsilon": 1e-12,
        "bert.attention.causal": False,
        "bert.pooling_type": int(gguf.PoolingType.MEAN),
        "tokenizer.ggml.model": "bert",
        "tokenizer.ggml.token_type_count": 2,
        "tokenizer.ggml.tokens": specials + [f"▁{word}" for word in words],
    }
    for index, name in enumerate(["padding", "unknown", "bos", "seperator", "mask"]):
        metadata[f"tokenizer.ggml.{name}_token_id"] = index
    return write_gguf(path, "bert", metadata, {}, exact=tensors), model
