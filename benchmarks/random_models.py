"""Writes a GGUF with a real model's dimensions and tokenizer, Q4_K_M's types, and random weights.

A pass costs what the real model's does. Its answers are random whole words, so that every server
reads them back as the tokens that it drew.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from benchmarks import hollow_models
from benchmarks.hollow_models import Dimensions, layout, writer_with
from gateway.engines.llamacpp.kernels.binding import TensorType
from gateway.engines.llamacpp.kernels.check import BLOCK_SCALES, random_weights

Q4_K = gguf.GGMLQuantizationType.Q4_K
MODELS = {
    "Qwen3-1.7B": Dimensions("qwen3", Q4_K, 28, 2048, 6144, 16, 8, tied=True),
    "Qwen3-4B": Dimensions("qwen3", Q4_K, 36, 2560, 9728, 32, 8, tied=True),
    "Qwen3-30B-A3B-8-layers": replace(hollow_models.MODELS["Qwen3-30B-A3B"], layers=8),
}
# What Qwen3 adds to the tokenizer of Qwen2, which llama.cpp's source has.
ADDED_TOKENS = {151657: "<tool_call>", 151658: "</tool_call>", 151665: "<tool_response>"}
ADDED_TOKENS |= {151666: "</tool_response>", 151667: "<think>", 151668: "</think>"}
END_OF_TURN = 151645
SAMPLING = {"general.sampling.top_k": 20, "general.sampling.top_p": 0.8}
WHOLE_WORD = re.compile("Ġ[a-z]{3,}")
QUIET_SCALE = 2e-7  # of the other tokens' embeddings, which keeps their logits near 0


def write_random_model(path: Path, model: Dimensions, tokenizer: dict[str, Any]) -> Path:
    metadata, shapes = layout(model)
    writer = writer_with(path, model.architecture, metadata | tokenizer | SAMPLING)
    random, tokens = np.random.default_rng(0), tokenizer["tokenizer.ggml.tokens"]
    for name, shape in shapes.items():
        if len(shape) == 1:
            value = -0.05 if name.endswith("ssm_a") else 1  # a recurrent state must decay
            writer.add_tensor(name, np.full(shape, value, np.float32))
        elif "ffn_gate_inp" in name or "conv1d" in name:
            writer.add_tensor(name, random.normal(0, 0.02, shape).astype(np.float32))
        else:
            kind = _q4_k_m_type(name, model)
            weights = random_weights(random, kind, shape)
            if kind == TensorType.Q6_K and not name.startswith("blk."):
                _favour_whole_words(weights, tokens)
            writer.add_tensor(name, weights, raw_dtype=gguf.GGMLQuantizationType(kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def qwen_tokenizer(llama_cpp_source: Path) -> dict[str, Any]:
    fields = gguf.GGUFReader(llama_cpp_source / "models/ggml-vocab-qwen2.gguf").fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer" in key}
    for token, text in ADDED_TOKENS.items():
        tokenizer["tokenizer.ggml.tokens"][token] = text
        tokenizer["tokenizer.ggml.token_type"][token] = int(gguf.TokenType.USER_DEFINED)
    template = (llama_cpp_source / "models/templates/Qwen-Qwen3-0.6B.jinja").read_text()
    changes = {"tokenizer.ggml.eos_token_id": END_OF_TURN, "tokenizer.chat_template": template}
    return tokenizer | changes


def _q4_k_m_type(name: str, model: Dimensions) -> TensorType:
    if name == ("token_embd.weight" if model.tied else "output.weight"):
        return TensorType.Q6_K
    if block := re.match(r"blk\.(\d+)\.(attn_v|ffn_down)", name):
        layer, eighth = int(block[1]), model.layers // 8
        if layer < eighth or layer >= 7 * model.layers // 8 or (layer - eighth) % 3 == 2:
            return TensorType.Q6_K
    return TensorType.Q4_K


def _favour_whole_words(output: NDArray[np.uint8], tokens: list[str]) -> None:
    blocks = output.reshape(len(tokens), -1, TensorType.Q6_K.block_bytes)
    others = np.array([not WHOLE_WORD.fullmatch(token) for token in tokens])
    start, _ = BLOCK_SCALES[TensorType.Q6_K]
    blocks[others, :, start : start + 2] = np.array([QUIET_SCALE], np.float16).view(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("llama_cpp_source", type=Path, help="it has Qwen's tokenizer and template")
    parser.add_argument("gguf", type=Path)
    arguments = parser.parse_args()
    tokenizer = qwen_tokenizer(arguments.llama_cpp_source)
    write_random_model(arguments.gguf, MODELS[arguments.model], tokenizer)


if __name__ == "__main__":
    main()
