"""A BERT or XLM-R checkpoint's config.json, and its GGUF metadata."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from gateway.weights.architecture import cannot_import
from gateway.weights.json_file import read_json
from gateway.weights.keys import TYPE_COUNT_KEY, Metadata

ENCODERS = {
    family + head
    for family in ("Bert", "XLMRoberta")
    for head in ("Model", "ForMaskedLM", "ForSequenceClassification")
}
GELUS = ("gelu", "gelu_new", "gelu_pytorch_tanh")  # llama.cpp computes the approximation
RANK_POOLING = 4  # llama_pooling_type


class Encoder(BaseModel):
    """The defaults are transformers' own."""

    architectures: list[str]
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    type_vocab_size: PositiveInt = 2
    pad_token_id: NonNegativeInt | None = 1
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    position_embedding_type: str = "absolute"
    is_decoder: bool = False
    auto_map: dict[str, Any] | None = None
    quantization_config: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        encoder = read_json(path, cls)
        encoder._refuse_variants()
        return encoder

    @property
    def name(self) -> str:
        return "bert"

    @property
    def ranks(self) -> bool:
        return self.architectures[0].endswith("ForSequenceClassification")

    @property
    def first_position(self) -> int:
        """XLM-R counts on from its padding token's id."""
        is_roberta = self.architectures[0].startswith("XLMRoberta")
        return (self.pad_token_id or 0) + 1 if is_roberta else 0

    @property
    def positions(self) -> int:
        return self.max_position_embeddings - self.first_position

    def metadata(self) -> Metadata:
        values: Metadata = {
            "context_length": self.positions,
            "embedding_length": self.hidden_size,
            "feed_forward_length": self.intermediate_size,
            "block_count": self.num_hidden_layers,
            "attention.head_count": self.num_attention_heads,
            "attention.layer_norm_epsilon": float(self.layer_norm_eps),
            "attention.causal": False,
            **({"pooling_type": RANK_POOLING} if self.ranks else {}),
        }
        return {
            **{f"{self.name}.{key}": value for key, value in values.items()},
            TYPE_COUNT_KEY: self.type_vocab_size,
        }

    def _refuse_variants(self) -> None:
        """These would convert without complaint, and then compute something else."""
        if self.auto_map:
            raise cannot_import("a model with code of its own")
        if self.hidden_act not in GELUS:
            raise cannot_import(f"the activation {self.hidden_act!r}")
        if self.position_embedding_type != "absolute":
            raise cannot_import(f"positions of type {self.position_embedding_type!r}")
        if self.is_decoder:
            raise cannot_import("an encoder that is used as a decoder")
        if self.quantization_config:
            raise cannot_import("a checkpoint that is already quantised")
