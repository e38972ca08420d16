"""A BERT or XLM-R checkpoint's config.json, and its GGUF metadata."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from gateway.weights.architecture import TransformerConfig, cannot_import
from gateway.weights.keys import TYPE_COUNT_KEY, Metadata

ENCODERS = {
    family + head
    for family in ("Bert", "XLMRoberta")
    for head in ("Model", "ForMaskedLM", "ForSequenceClassification")
}
GELUS = ("gelu", "gelu_new", "gelu_pytorch_tanh")  # llama.cpp computes the approximation
RANK_POOLING = 4  # llama_pooling_type


class Encoder(TransformerConfig):
    """The defaults are transformers' own."""

    type_vocab_size: PositiveInt = 2
    pad_token_id: NonNegativeInt | None = 1
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    position_embedding_type: str = "absolute"
    is_decoder: bool = False
    auto_map: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return "bert"

    @property
    def ranks(self) -> bool:
        return self.architectures[0].endswith("ForSequenceClassification")

    @property
    def first_position(self) -> int:
        """The first position id: XLM-R starts after its padding token's id."""
        is_roberta = self.architectures[0].startswith("XLMRoberta")
        return (self.pad_token_id or 0) + 1 if is_roberta else 0

    @property
    def positions(self) -> int:
        return self.max_position_embeddings - self.first_position

    def metadata(self) -> Metadata:
        values: Metadata = {
            "context_length": self.positions,
            **self._dimensions(),
            "attention.layer_norm_epsilon": float(self.layer_norm_eps),
            "attention.causal": False,
            **({"pooling_type": RANK_POOLING} if self.ranks else {}),
        }
        return {
            **{f"{self.name}.{key}": value for key, value in values.items()},
            TYPE_COUNT_KEY: self.type_vocab_size,
        }

    def _refuse_variants(self) -> None:
        if self.auto_map:
            raise cannot_import("a model with code of its own")
        if self.hidden_act not in GELUS:
            raise cannot_import(f"the activation {self.hidden_act!r}")
        if self.position_embedding_type != "absolute":
            raise cannot_import(f"positions of type {self.position_embedding_type!r}")
        if self.is_decoder:
            raise cannot_import("an encoder that is used as a decoder")
        super()._refuse_variants()
