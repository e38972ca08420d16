"""What goes into the GGUF of a Llama or a Qwen."""

from dataclasses import replace

import gguf

from gateway.errors import GatewayError
from gateway.weights.architecture import Architecture, cannot_import
from gateway.weights.checkpoint import Checkpoint
from gateway.weights.keys import Metadata
from gateway.weights.qwen_reranker import as_reranker, is_qwen_reranker
from gateway.weights.sampling import sampling_metadata
from gateway.weights.sentence_modules import decoder_pooling
from gateway.weights.tensors import Tensor, Values, stored_tensors
from gateway.weights.tokenizer import tokenizer_metadata


def decoder_layout(
    checkpoint: Checkpoint, architecture: Architecture
) -> tuple[Metadata, dict[str, Tensor]]:
    metadata = {
        **architecture.metadata(),
        **tokenizer_metadata(checkpoint.folder, architecture.vocab_size),
        **sampling_metadata(checkpoint.folder),
    }
    if pooling := decoder_pooling(checkpoint.folder):
        metadata[f"{architecture.name}.pooling_type"] = pooling
    tensors = _tensors(checkpoint, architecture, embeds=bool(pooling))
    if architecture.name == "qwen3" and is_qwen_reranker(checkpoint.folder):
        return as_reranker(metadata, tensors)
    return metadata, tensors


def _tensors(
    checkpoint: Checkpoint, architecture: Architecture, *, embeds: bool
) -> dict[str, Tensor]:
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[architecture.name.upper()], architecture.num_hidden_layers
    )
    tensors = {}
    for tensor in stored_tensors(checkpoint):
        if tensor.name.endswith("rotary_emb.inv_freq"):  # derived, but older files hold it
            continue
        if not (name := names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))):
            raise cannot_import(f"the tensor {tensor.name}")
        rotated = architecture.name == "llama" and name.split(".")[-2] in ("attn_q", "attn_k")
        tensors[name] = _in_pairs(tensor, architecture.head_size) if rotated else tensor
    # Without an output matrix llama.cpp uses the embeddings, whether or not they are tied.
    if "output.weight" not in tensors and not (architecture.tie_word_embeddings or embeds):
        raise GatewayError("it has no lm_head.weight, and its embeddings are not tied")
    return tensors


def _in_pairs(tensor: Tensor, head_size: int) -> Tensor:
    """Reorder rows for RoPE: transformers rotates a head's halves, and llama.cpp adjacent pairs."""

    def read() -> Values:
        halves = tensor.read().reshape(-1, 2, head_size // 2, *tensor.shape[1:])
        return halves.swapaxes(1, 2).reshape(tensor.shape)

    return replace(tensor, read=read)
