"""Qwen3-Reranker, a language model whose score is its chance of answering yes rather than no."""

from dataclasses import replace
from pathlib import Path

from gateway.weights.architecture import cannot_import
from gateway.weights.encoder import RANK_POOLING
from gateway.weights.keys import RERANK_TEMPLATE_KEY, Metadata
from gateway.weights.tensors import Tensor

ANSWERS = ["yes", "no"]
# The prompt that it was trained on, as llama.cpp's converter stores it.
TEMPLATE = (
    "<|im_start|>system\n"
    "Judge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    "<|im_start|>user\n"
    "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
    "<Query>: {query}\n"
    "<Document>: {document}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def is_qwen_reranker(folder: Path) -> bool:
    """Recognise the reranker by its folder or repository name, as its config is a chat model's."""
    folder = folder.resolve()
    named = folder.parent.parent if folder.parent.name == "snapshots" else folder
    return "qwen3-reranker" in named.name.lower()


def as_reranker(
    metadata: Metadata, tensors: dict[str, Tensor]
) -> tuple[Metadata, dict[str, Tensor]]:
    """Make the model a reranker, by cutting its output matrix to the two answers' rows."""
    tokens = metadata["tokenizer.ggml.tokens"]
    if not all(answer in tokens for answer in ANSWERS):
        raise cannot_import("a Qwen3-Reranker with no tokens for yes and no")
    rows = [tokens.index(answer) for answer in ANSWERS]
    output = tensors.get("output.weight") or tensors["token_embd.weight"]
    shape = len(rows), output.shape[1]
    head = replace(output, shape=shape, read=lambda: output.read()[rows], stays_exact=True)
    ranking = {
        "qwen3.pooling_type": RANK_POOLING,
        "qwen3.classifier.output_labels": ANSWERS,
        RERANK_TEMPLATE_KEY: TEMPLATE,
    }
    body = {name: tensor for name, tensor in tensors.items() if name != "output.weight"}
    return metadata | ranking, body | {"cls.output.weight": head}
