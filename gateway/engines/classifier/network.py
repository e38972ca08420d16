"""ModernBERT's forward pass, over texts packed end to end with no padding."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from gateway.engines.classifier.architecture import Architecture, LayerType
from gateway.engines.classifier.linear import FloatLinear, Int8Linear

LINEARS = ["attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo"]


def linear_names(architecture: Architecture) -> list[str]:
    layers = range(architecture.num_hidden_layers)
    return [f"model.layers.{layer}.{name}" for layer in layers for name in LINEARS]


class Network:
    def __init__(self, architecture: Architecture, tensors: Mapping[str, Tensor]) -> None:
        """`tensors` has transformers' names. A linear layer with `.scales` is int8."""
        self._architecture = architecture
        self._embeddings = tensors["model.embeddings.tok_embeddings.weight"]
        self._vectors = {name: each.float() for name, each in tensors.items() if each.dim() == 1}
        self.linears: dict[str, Callable[[Tensor, list[int]], Tensor]] = {}
        for name in [*linear_names(architecture), "head.dense", "classifier"]:
            weight, bias = tensors[f"{name}.weight"], self._vectors.get(f"{name}.bias")
            scales = tensors.get(f"{name}.scales")
            self.linears[name] = (
                FloatLinear(weight, bias) if scales is None else Int8Linear(weight, scales, bias)
            )

    @torch.inference_mode()
    def probabilities(self, texts: list[list[int]]) -> Tensor:
        """A row for each text, and a column for each label."""
        architecture, lengths = self._architecture, [len(text) for text in texts]
        activation = getattr(functional, architecture.hidden_activation)
        tokens = torch.tensor([token for text in texts for token in text])
        hidden = self._norm("model.embeddings.norm", self._embeddings[tokens].float())
        kinds = [architecture.layer_type(layer) for layer in range(architecture.num_hidden_layers)]
        attention = {kind: _Attention(architecture, kind, lengths) for kind in set(kinds)}
        for layer, kind in enumerate(kinds):
            prefix = f"model.layers.{layer}"
            qkv, attended, up, down = (self.linears[f"{prefix}.{name}"] for name in LINEARS)
            rows = self._norm(f"{prefix}.attn_norm", hidden) if layer else hidden
            hidden = hidden + attended(attention[kind](qkv(rows, lengths)), lengths)
            rows, gate = up(self._norm(f"{prefix}.mlp_norm", hidden), lengths).chunk(2, dim=1)
            hidden += down(activation(rows.contiguous()).mul_(gate), lengths)
        hidden = self._norm("model.final_norm", hidden)
        return torch.cat([self._head(text) for text in torch.split(hidden, lengths)])

    def _head(self, text: Tensor) -> Tensor:
        architecture = self._architecture
        pooled = text[:1] if architecture.classifier_pooling == "cls" else text.mean(0, True)
        activation = getattr(functional, architecture.classifier_activation)
        pooled = self._norm("head.norm", activation(self.linears["head.dense"](pooled, [1])))
        logits = self.linears["classifier"](pooled, [1])
        separate = architecture.problem_type == "multi_label_classification" or logits.shape[1] == 1
        return logits.sigmoid() if separate else logits.softmax(1)

    def _norm(self, name: str, rows: Tensor) -> Tensor:
        weight, bias = self._vectors[f"{name}.weight"], self._vectors.get(f"{name}.bias")
        return functional.layer_norm(rows, weight.shape, weight, bias, self._architecture.norm_eps)


class _Attention:
    """One pack's attention in layers of one kind. Each text is computed apart from the rest."""

    def __init__(self, architecture: Architecture, kind: LayerType, lengths: list[int]) -> None:
        self._lengths, self._heads = lengths, architecture.num_attention_heads
        size = architecture.hidden_size // self._heads
        frequencies = 1 / architecture.rope_base(kind) ** (torch.arange(0, size, 2) / size)
        angles = [torch.arange(length)[:, None] * frequencies for length in lengths]
        cos, sin = (torch.cat([f(each) for each in angles]) for f in (torch.cos, torch.sin))
        self._cos = torch.cat([cos, cos], 1)[:, None, None]
        self._sin = torch.cat([-sin, sin], 1)[:, None, None]
        reach = architecture.local_attention // 2 if kind == "sliding_attention" else max(lengths)
        self._masks = [
            torch.ones(n, n, dtype=torch.bool).triu(-reach).tril(reach) if n > reach + 1 else None
            for n in lengths
        ]

    def __call__(self, qkv: Tensor) -> Tensor:
        qkv = qkv.view(len(qkv), 3, self._heads, -1)
        turned = qkv[:, :2].roll(qkv.shape[-1] // 2, -1).mul_(self._sin)
        qkv[:, :2].mul_(self._cos).add_(turned)
        texts = torch.split(qkv.permute(1, 2, 0, 3)[:, None], self._lengths, dim=3)
        results = [
            functional.scaled_dot_product_attention(query, key, value, mask)[0].transpose(0, 1)
            for (query, key, value), mask in zip(texts, self._masks, strict=True)
        ]
        return torch.cat(results).flatten(1)
