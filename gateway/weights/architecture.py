"""A checkpoint's config.json and its GGUF metadata: the common part, and Llama's and Qwen's."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PositiveInt

from gateway.errors import GatewayError
from gateway.weights.json_file import read_json

GGUF_ARCHITECTURES = {
    "LlamaForCausalLM": "llama",
    "Qwen2ForCausalLM": "qwen2",
    "Qwen3ForCausalLM": "qwen3",
}


def cannot_import(what: str) -> GatewayError:
    return GatewayError(f"{what} cannot be imported. Use a GGUF of this model instead")


class TransformerConfig(BaseModel):
    """What a decoder's config.json and an encoder's have in common."""

    architectures: list[str]
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    quantization_config: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        config = read_json(path, cls)
        config._refuse_variants()
        return config

    def _dimensions(self) -> dict[str, int]:
        return {
            "embedding_length": self.hidden_size,
            "feed_forward_length": self.intermediate_size,
            "block_count": self.num_hidden_layers,
            "attention.head_count": self.num_attention_heads,
        }

    def _refuse_variants(self) -> None:
        """Refuse variants that would convert without an error, and then compute something else."""
        if self.quantization_config:
            raise cannot_import("a checkpoint that is already quantised")


class Architecture(TransformerConfig):
    """The defaults are transformers' own."""

    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    hidden_act: str = "silu"
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None  # replaces the two above in transformers 5
    partial_rotary_factor: float | None = None
    use_sliding_window: bool = False
    tie_word_embeddings: bool = False

    @property
    def name(self) -> str:
        return GGUF_ARCHITECTURES[self.architectures[0]]

    @property
    def head_size(self) -> int:
        default = 128 if self.name == "qwen3" else self.hidden_size // self.num_attention_heads
        return self.head_dim or default

    def metadata(self) -> dict[str, int | float]:
        values = {
            "vocab_size": self.vocab_size,
            "context_length": self.max_position_embeddings,
            **self._dimensions(),
            "attention.head_count_kv": self.num_key_value_heads or self.num_attention_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
            "attention.layer_norm_rms_epsilon": float(self.rms_norm_eps),
            "rope.dimension_count": self.head_size,
            "rope.freq_base": float(self._rope.get("rope_theta", self.rope_theta)),
        }
        return {f"{self.name}.{key}": value for key, value in values.items()}

    @property
    def _rope(self) -> dict[str, Any]:
        return {**(self.rope_parameters or {}), **(self.rope_scaling or {})}

    def _refuse_variants(self) -> None:
        for key in ("rope_type", "type"):
            if (scaling := self._rope.get(key, "default")) != "default":
                raise cannot_import(f"RoPE scaling of type {scaling!r}")
        if self._rope.get("partial_rotary_factor", self.partial_rotary_factor) not in (None, 1):
            raise cannot_import("partial RoPE")
        if self.hidden_act != "silu":
            raise cannot_import(f"the activation {self.hidden_act!r}")
        if self.use_sliding_window:
            raise cannot_import("sliding-window attention")
        super()._refuse_variants()
