"""An encoder checkpoint's config.json. The defaults are transformers' own."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from gateway.errors import GatewayError
from gateway.weights.json_file import read_json

LayerType = Literal["full_attention", "sliding_attention"]
Activation = Literal["gelu", "silu", "relu"]

CLASSIFIER_CLASSES = {
    "modernbert": "ModernBertForSequenceClassification",
    "bert": "BertForSequenceClassification",
    "xlm-roberta": "XLMRobertaForSequenceClassification",
}
LEAST_POSITIONS = 8  # a window's special tokens must leave room for text


class _Identity(BaseModel):
    model_type: str | None = None
    auto_map: dict[str, Any] | None = None


class _Common(BaseModel):
    architectures: list[str] | None = None
    id2label: dict[int, str] = {0: "LABEL_0", 1: "LABEL_1"}
    problem_type: str | None = None
    hidden_size: PositiveInt = 768
    num_attention_heads: PositiveInt = 12
    quantization_config: None = None

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.id2label.items())]


class _Rope(BaseModel):
    rope_type: Literal["default"] = "default"
    rope_theta: float | None = None


class ModernBertArchitecture(_Common):
    model_type: Literal["modernbert"]
    num_hidden_layers: PositiveInt = 22
    max_position_embeddings: PositiveInt = 8192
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

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings

    def layer_type(self, layer: int) -> LayerType:
        if self.layer_types:
            return self.layer_types[layer]
        return "sliding_attention" if layer % self.global_attn_every_n_layers else "full_attention"

    def rope_base(self, kind: LayerType) -> float:
        rope = (self.rope_parameters or {}).get(kind)
        older = self.local_rope_theta if kind == "sliding_attention" else None
        return (rope and rope.rope_theta) or older or self.global_rope_theta


class BertArchitecture(_Common):
    """XLM-R is BERT with other tensor names, and positions that start later."""

    model_type: Literal["bert", "xlm-roberta"]
    num_hidden_layers: PositiveInt = 12
    max_position_embeddings: PositiveInt = 512
    hidden_act: Activation = "gelu"
    layer_norm_eps: float = 1e-12
    pad_token_id: NonNegativeInt | None = 1
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    @property
    def first_position(self) -> int:
        return 0 if self.model_type == "bert" else (self.pad_token_id or 0) + 1

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings - self.first_position


Architecture = ModernBertArchitecture | BertArchitecture


def read_architecture(folder: Path) -> Architecture:
    """Refuses an encoder that could not be run, whether or not it has a head."""
    path = folder / "config.json"
    identity = read_json(path, _Identity)
    if identity.model_type not in CLASSIFIER_CLASSES:
        raise GatewayError(
            f"{path}: the model_type is {identity.model_type!r}. "
            f"An encoder's must be one of: {', '.join(CLASSIFIER_CLASSES)}"
        )
    if identity.auto_map:
        raise GatewayError(f"{path}: auto_map asks for the checkpoint's code, which is never run")
    architecture: Architecture
    if identity.model_type == "modernbert":
        architecture = read_json(path, ModernBertArchitecture)
    else:
        architecture = read_json(path, BertArchitecture)
    if architecture.max_tokens < LEAST_POSITIONS:
        raise GatewayError(f"{path}: max_position_embeddings leaves no room for a text")
    return architecture


def check_classifier(folder: Path, ad_label: str) -> None:
    """Reads only config.json, so it can come before the weights are downloaded."""
    architecture = read_architecture(folder)
    labels = f"Its labels are: {', '.join(architecture.labels)}"
    if architecture.architectures != [CLASSIFIER_CLASSES[architecture.model_type]]:
        raise GatewayError(
            f"{folder} holds {architecture.architectures}, which has no classification head that "
            f"can be run. {labels}. `gateway moderation train` makes a classifier from an encoder"
        )
    if ad_label not in architecture.labels:
        raise GatewayError(f"{folder} has no label {ad_label!r}; set ad_label. {labels}")
