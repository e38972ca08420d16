"""Refuses a request that needs what its model lacks."""

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails
from gateway.errors import invalid
from gateway.neutral.requests import Request

LACKS = {
    "chat": "is not a chat model",
    "completion": "does not complete text",
    "continuation": "cannot go on from a message",
    "embedding": "is not an embedding model",
    "grammars": "cannot be held to a grammar",
    "infill": "has no tokens for filling in the middle",
    "learning": "takes no labels, and no allow or deny list",
    "moderation": "is not a classifier",
    "rerank": "is not a reranker",
    "schemas": "cannot be held to a schema",
    "tokenize": "does not show its tokens",
    "tools": "has no tool calls in its chat template",
    "vision": "takes no images",
}


def check_capabilities(request: Request, entry: ModelEntry, details: ModelDetails) -> None:
    for need, param in request.needs.items():
        if need not in details.capabilities:
            code = "wrong_model_kind" if param == "model" else "unsupported_parameter"
            raise invalid(param, f"The model {entry.id!r} {LACKS[need]}", code)
