"""ModernBERT's forward pass."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from gateway.engines.classifier.architecture import LayerType, ModernBertArchitecture
from gateway.engines.classifier.network import Network, attend

LINEARS = ["attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo"]


class ModernBert(Network):
    def __init__(self, architecture: ModernBertArchitecture, tensors: Mapping[str, Tensor]) -> None:
        layers = range(architecture.num_hidden_layers)
        super().__init__(
            tensors,
            body=[f"model.layers.{layer}.{name}" for layer in layers for name in LINEARS],
            head=["head.dense", "classifier"],
            norm_eps=architecture.norm_eps,
            problem_type=architecture.problem_type,
        )
        self._architecture = architecture
        self._embeddings = tensors["model.embeddings.tok_embeddings.weight"]

    def _hidden(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        architecture = self._architecture
        activation = getattr(functional, architecture.hidden_activation)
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
        return self._norm("model.final_norm", hidden)

    def _logits(self, text: Tensor) -> Tensor:
        architecture = self._architecture
        pooled = text[:1] if architecture.classifier_pooling == "cls" else text.mean(0, True)
        activation = getattr(functional, architecture.classifier_activation)
        pooled = self._norm("head.norm", activation(self.linears["head.dense"](pooled, [1])))
        return self.linears["classifier"](pooled, [1])


class _Attention:
    """One pack's attention in layers of one kind."""

    def __init__(
        self, architecture: ModernBertArchitecture, kind: LayerType, lengths: list[int]
    ) -> None:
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
        return attend(qkv, self._lengths, self._masks)
