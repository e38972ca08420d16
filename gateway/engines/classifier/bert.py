"""The forward pass of BERT and XLM-R."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from gateway.engines.classifier.architecture import BertArchitecture
from gateway.engines.classifier.network import Network, attend

LINEARS = ["attention.self.qkv", "attention.output.dense", "intermediate.dense", "output.dense"]
ROOTS = {"bert": "bert", "xlm-roberta": "roberta"}
HEADS = {
    "bert": ["bert.pooler.dense", "classifier"],
    "xlm-roberta": ["classifier.dense", "classifier.out_proj"],
}


class Bert(Network):
    def __init__(self, architecture: BertArchitecture, tensors: Mapping[str, Tensor]) -> None:
        self._architecture = architecture
        self._root = root = ROOTS[architecture.model_type]
        self._layers = [f"{root}.encoder.layer.{n}" for n in range(architecture.num_hidden_layers)]
        current = {_current_name(name): tensor for name, tensor in tensors.items()}
        for layer in self._layers:
            _fuse_qkv(current, f"{layer}.attention.self")
        super().__init__(
            current,
            body=[f"{layer}.{name}" for layer in self._layers for name in LINEARS],
            head=HEADS[architecture.model_type],
            norm_eps=architecture.layer_norm_eps,
            problem_type=architecture.problem_type,
        )
        self._words = current[f"{root}.embeddings.word_embeddings.weight"]
        positions = current[f"{root}.embeddings.position_embeddings.weight"]
        self._positions = positions[architecture.first_position :].float()
        # A single text lies wholly in the first segment.
        self._segment = current[f"{root}.embeddings.token_type_embeddings.weight"][0].float()

    def _hidden(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        activation = getattr(functional, self._architecture.hidden_act)
        heads, no_masks = self._architecture.num_attention_heads, [None] * len(lengths)
        positions = torch.cat([self._positions[:length] for length in lengths])
        embedded = self._words[tokens].float() + self._segment + positions
        hidden = self._norm(f"{self._root}.embeddings.LayerNorm", embedded)
        for layer in self._layers:
            qkv, attended, up, down = (self.linears[f"{layer}.{name}"] for name in LINEARS)
            rows = attend(qkv(hidden, lengths).view(len(hidden), 3, heads, -1), lengths, no_masks)
            rows = attended(rows, lengths).add_(hidden)
            hidden = self._norm(f"{layer}.attention.output.LayerNorm", rows)
            rows = down(activation(up(hidden, lengths)), lengths).add_(hidden)
            hidden = self._norm(f"{layer}.output.LayerNorm", rows)
        return hidden

    def _logits(self, text: Tensor) -> Tensor:
        dense, classifier = (self.linears[name] for name in HEADS[self._architecture.model_type])
        return classifier(dense(text[:1], [1]).tanh(), [1])


def _current_name(name: str) -> str:
    """Checkpoints that came from TensorFlow keep its names for a norm's tensors."""
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _fuse_qkv(tensors: dict[str, Tensor], prefix: str) -> None:
    """As one layer, the three round their input to int8 once. A quantised file has them fused."""
    if f"{prefix}.qkv.weight" in tensors:
        return
    for kind in ("weight", "bias"):
        parts = [tensors.pop(f"{prefix}.{part}.{kind}") for part in ("query", "key", "value")]
        tensors[f"{prefix}.qkv.{kind}"] = torch.cat(parts)
