"""Checks an encoder checkpoint's config.json, before its weights are downloaded."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from gateway.errors import GatewayError
from gateway.weights.json_file import read_json

CLASSIFIER_CLASSES = {
    "modernbert": "ModernBertForSequenceClassification",
    "bert": "BertForSequenceClassification",
    "xlm-roberta": "XLMRobertaForSequenceClassification",
}
LEAST_POSITIONS = 8  # a window's special tokens must leave room for text


class Architecture(BaseModel):
    """The defaults are transformers' own."""

    model_type: str = ""
    auto_map: dict[str, Any] | None = None
    architectures: list[str] | None = None
    id2label: dict[int, str] = {0: "LABEL_0", 1: "LABEL_1"}
    max_position_embeddings: PositiveInt | None = None
    pad_token_id: NonNegativeInt | None = 1
    position_embedding_type: str = "absolute"
    is_decoder: Literal[False] = False
    quantization_config: None = None

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.id2label.items())]

    @property
    def first_position(self) -> int:
        return (self.pad_token_id or 0) + 1 if self.model_type == "xlm-roberta" else 0

    @property
    def max_tokens(self) -> int:
        default = 8192 if self.model_type == "modernbert" else 512
        return (self.max_position_embeddings or default) - self.first_position


def read_architecture(folder: Path) -> Architecture:
    """Refuse an encoder that could not be run, whether or not it has a head."""
    path = folder / "config.json"
    architecture = read_json(path, Architecture)
    if architecture.model_type not in CLASSIFIER_CLASSES:
        raise GatewayError(
            f"{path}: the model_type is {architecture.model_type!r}. "
            f"An encoder's must be one of: {', '.join(CLASSIFIER_CLASSES)}"
        )
    if architecture.auto_map:
        raise GatewayError(f"{path}: auto_map asks for the checkpoint's code, which is never run")
    if (
        architecture.model_type != "modernbert"
        and architecture.position_embedding_type != "absolute"
    ):
        raise GatewayError(f'{path}: position_embedding_type must be "absolute"')
    if architecture.max_tokens < LEAST_POSITIONS:
        raise GatewayError(f"{path}: max_position_embeddings leaves no room for a text")
    return architecture


def check_classifier(folder: Path, ad_label: str) -> Architecture:
    """Refuse a checkpoint that cannot score `ad_label`. Needs only config.json, not the weights."""
    architecture = read_architecture(folder)
    labels = f"Its labels are: {', '.join(architecture.labels)}"
    if architecture.architectures != [CLASSIFIER_CLASSES[architecture.model_type]]:
        raise GatewayError(
            f"{folder} holds {architecture.architectures}, which has no classification head that "
            f"can be run. {labels}. `gateway moderation train` makes a classifier from an encoder"
        )
    if ad_label not in architecture.labels:
        raise GatewayError(f"{folder} has no label {ad_label!r}; set ad_label. {labels}")
    return architecture
