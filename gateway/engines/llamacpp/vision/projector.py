"""Whether a vision projector suits a model, and what it takes, told from its header."""

from dataclasses import dataclass
from pathlib import Path

import llama_cpp

from gateway.engines.llamacpp.header import GgufHeader
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError

GRID_ROPES = (llama_cpp.LLAMA_ROPE_TYPE_MROPE, llama_cpp.LLAMA_ROPE_TYPE_IMROPE)

# These are llama.cpp's names for kinds of projector. One that is in no list works too.
QWEN = {"qwen2vl_merger", "qwen2.5vl_merger", "qwen3vl_merger", "qwen2.5o"}
UNSTATED_WIDTH = {"mlp", "ldp", "ldpv2", "resampler", "adapter"}  # llama.cpp checks as it loads
FIXED_TILES = UNSTATED_WIDTH | {"gemma3", "idefics3", "internvl", "llama4", "cohere2v"}
NON_CAUSAL = {"gemma3", "gemma4v", "gemma4uv", "sensenova_u1"}

GEMMA3_TOKENS = 256
MOST_NON_CAUSAL_TOKENS = 2048


@dataclass(frozen=True)
class Projector:
    path: Path
    header: GgufHeader
    image_max_tokens: int

    @property
    def kind(self) -> str:
        metadata = self.header.metadata
        return str(metadata.get("clip.vision.projector_type", metadata.get("clip.projector_type")))

    @property
    def batch_tokens(self) -> int:
        """The tokens that one batch must hold, since a non-causal image's cells see each other."""
        if self.kind not in NON_CAUSAL:
            return 0
        if self.kind == "gemma3":
            return GEMMA3_TOKENS
        return min(max(self.image_max_tokens, GEMMA3_TOKENS), MOST_NON_CAUSAL_TOKENS)

    @property
    def max_tokens(self) -> int:
        return min(self.image_max_tokens, self.batch_tokens or self.image_max_tokens)

    @property
    def tile_patches(self) -> int:
        return (self.setting("image_size") // max(self.setting("patch_size"), 1)) ** 2

    @property
    def patches_a_token(self) -> int:
        side = self.setting("projector.scale_factor") or self.setting("spatial_merge_size")
        return (side or (3 if self.kind == "gemma4v" else 2)) ** 2

    @property
    def tile_tokens(self) -> int:
        return self.tile_patches // self.patches_a_token

    @property
    def is_idefics(self) -> bool:
        """True for SmolVLM too. All images are scaled to one size, so none has fewer tiles."""
        return self.kind == "idefics3"

    @property
    def memory(self) -> int:
        """The bytes of the weights, and of the activations of the most patches encoded at once."""
        patches = self.patches_a_token * self.max_tokens
        if self.kind in FIXED_TILES:
            patches = self.tile_patches
        values = 8 * self.setting("embedding_length") + self.setting("feed_forward_length")
        return self.header.size + 4 * patches * values

    def setting(self, name: str) -> int:
        return self.header.number(f"clip.vision.{name}")

    def check(self, model: LlamaModel) -> None:
        if not self.setting("embedding_length"):
            raise GatewayError(f"the mmproj {self.path} is not a vision projector")
        if self.kind == "deepseek4v":
            cause = "its encoding of an image depends on the place in the prompt"
            raise GatewayError(f"the mmproj {self.path} is refused: {cause}")
        own, width = self.setting("projection_dim"), llama_cpp.llama_model_n_embd(model.handle)
        if own and own != width and self.kind not in UNSTATED_WIDTH:
            raise self.unsuited(
                f"it gives {own} values for each token, and the model takes {width}"
            )
        if self.kind in QWEN and llama_cpp.llama_model_rope_type(model.handle) not in GRID_ROPES:
            raise self.unsuited("it is Qwen-VL's, and the model has no M-RoPE")

    def unsuited(self, cause: str) -> GatewayError:
        return GatewayError(f"the mmproj {self.path} was made for another model: {cause}")
