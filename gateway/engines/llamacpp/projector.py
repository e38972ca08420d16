"""Whether a vision projector suits a model, and what it takes, told from its header."""

from pathlib import Path

import llama_cpp

from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError

GRID_ROPES = (llama_cpp.LLAMA_ROPE_TYPE_MROPE, llama_cpp.LLAMA_ROPE_TYPE_IMROPE)
PATCHES_A_TOKEN = 4


def projector_memory(path: Path, model: LlamaModel, image_tokens: int) -> int:
    """Its weights, and the activations of the largest image."""
    header = read_header(path)
    number, width = header.number, llama_cpp.llama_model_n_embd(model.handle)
    if not (own_width := number("clip.vision.projection_dim")):
        raise GatewayError(f"the mmproj {path} is not a vision projector")
    if llama_cpp.llama_model_rope_type(model.handle) not in GRID_ROPES:
        raise GatewayError(f"the mmproj {path} is refused: only Qwen-VL models take images")
    if own_width != width:
        sizes = f"it gives {own_width} values for each token, and the model takes {width}"
        raise GatewayError(f"the mmproj {path} was made for another model: {sizes}")
    values = 8 * number("clip.vision.embedding_length") + number("clip.vision.feed_forward_length")
    return header.size + 4 * PATCHES_A_TOKEN * image_tokens * values
