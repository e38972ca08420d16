"""How a model that generates nothing turns a text's states into one result."""

from gateway.config.entry import ModelEntry
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError

POOLINGS = {"mean": 1, "cls": 2, "last": 3}  # llama_pooling_type


def pooling_of(entry: ModelEntry, model: LlamaModel) -> int:
    """It is 0 for a model that generates."""
    if entry.pooling:
        return POOLINGS[entry.pooling]
    if (own := model.setting("pooling_type")) and own not in POOLINGS.values():
        raise GatewayError("it is a reranker, and those are not served")
    return own


def pooled_capabilities(pooling: int) -> tuple[str, ...]:
    return "embedding", "tokenize"
