"""How a model that generates nothing turns a text's states into one result."""

import llama_cpp

from gateway.config.entry import ModelEntry
from gateway.engines.llamacpp.header import read_header
from gateway.engines.llamacpp.model import LlamaModel
from gateway.errors import GatewayError
from gateway.weights.keys import SECOND_SEGMENT_KEY, TYPE_COUNT_KEY

POOLINGS = {"mean": 1, "cls": 2, "last": 3}  # llama_pooling_type
RANK = llama_cpp.LLAMA_POOLING_TYPE_RANK
HEAD_TENSORS = {"cls.weight", "cls.output.weight"}


def pooling_of(entry: ModelEntry, model: LlamaModel) -> int:
    """Return the llama_pooling_type, or 0 for a model that generates."""
    if entry.pooling:
        return POOLINGS[entry.pooling]
    own = model.setting("pooling_type")
    if not own and model.is_encoder and _has_head(model):
        return RANK  # many cross-encoders' files name no pooling
    return own


def check_pooled(model: LlamaModel, pooling: int, context: int) -> None:
    """Refuse a model that llama.cpp would abort on, or would score unlike the original."""
    positions = model.trained_context
    if model.architecture == "bert" and context > positions:
        raise GatewayError(f"context is {context}, but it has only {positions} positions")
    if pooling != RANK:
        return
    if not _has_head(model):
        raise GatewayError("it is a reranker whose file has no head to score with")
    labels = llama_cpp.llama_model_n_cls_out(model.handle)
    if labels > 1 and llama_cpp.llama_model_cls_label(model.handle, 0) != b"yes":
        raise GatewayError(f"it is a classifier with {labels} labels. A reranker gives one score")
    has_types = model.architecture == "bert" and int(model.metadata(TYPE_COUNT_KEY) or 0) > 1
    if has_types and model.metadata(SECOND_SEGMENT_KEY) is None:
        raise GatewayError(
            "llama.cpp reads a BERT reranker's GGUF without its token types, which changes the "
            "scores. Name the repository that has its safetensors instead"
        )


def _has_head(model: LlamaModel) -> bool:
    return not HEAD_TENSORS.isdisjoint(read_header(model.path).tensors)
