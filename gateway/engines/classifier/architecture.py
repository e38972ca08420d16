"""A ModernBERT checkpoint's config.json."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, PositiveInt

from gateway.errors import GatewayError
from gateway.weights.json_file import read_json

LayerType = Literal["full_attention", "sliding_attention"]
Activation = Literal["gelu", "silu", "relu"]


class _Rope(BaseModel):
    rope_type: Literal["default"] = "default"
    rope_theta: float | None = None


class Architecture(BaseModel):
    """The defaults are transformers' own."""

    model_type: Literal["modernbert"]
    architectures: list[str] | None = None
    id2label: dict[int, str] = {0: "LABEL_0", 1: "LABEL_1"}
    problem_type: str | None = None
    hidden_size: PositiveInt = 768
    num_hidden_layers: PositiveInt = 22
    num_attention_heads: PositiveInt = 12
    hidden_activation: Activation = "gelu"
    classifier_activation: Activation = "gelu"
    classifier_pooling: Literal["cls", "mean"] = "cls"
    norm_eps: float = 1e-5
    local_attention: int = 128
    global_attn_every_n_layers: PositiveInt = 3
    layer_types: list[LayerType] | None = None
    global_rope_theta: float = 160_000
    local_rope_theta: float | None = 10_000
    rope_parameters: dict[LayerType, _Rope | None] | None = None  # replaces those in transformers 5
    rope_scaling: None = None
    quantization_config: None = None
    auto_map: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path, ad_label: str) -> Self:
        self = read_json(folder / "config.json", cls)
        labels = f"Its labels are: {', '.join(self.labels)}"
        if self.architectures != ["ModernBertForSequenceClassification"] or self.auto_map:
            raise GatewayError(
                f"{folder} holds {self.architectures}, which has no classification head that can "
                f"be run. {labels}. `gateway moderation train` makes a classifier from an encoder"
            )
        if ad_label not in self.labels:
            raise GatewayError(f"{folder} has no label {ad_label!r}; set ad_label. {labels}")
        return self

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.id2label.items())]

    def layer_type(self, layer: int) -> LayerType:
        if self.layer_types:
            return self.layer_types[layer]
        return "sliding_attention" if layer % self.global_attn_every_n_layers else "full_attention"

    def rope_base(self, kind: LayerType) -> float:
        rope = (self.rope_parameters or {}).get(kind)
        older = self.local_rope_theta if kind == "sliding_attention" else None
        return (rope and rope.rope_theta) or older or self.global_rope_theta
