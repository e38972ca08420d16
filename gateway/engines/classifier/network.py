"""What the encoders' forward passes share. Texts are packed end to end, with no padding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gateway.engines.classifier.linear import FloatLinear, Int8Linear


class Network(ABC):
    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        *,
        body: list[str],
        head: list[str],
        norm_eps: float,
        problem_type: str | None,
    ) -> None:
        """`body` and `head` name the linear layers. One of the body's with `.scales` is int8."""
        self.tensors, self.body = dict(tensors), body
        self._norm_eps, self._problem_type = norm_eps, problem_type
        self._vectors = {name: each.float() for name, each in tensors.items() if each.dim() == 1}
        self.linears: dict[str, Callable[[Tensor, list[int]], Tensor]] = {}
        for name in body + head:
            weight, bias = tensors[f"{name}.weight"], self._vectors.get(f"{name}.bias")
            scales = tensors.get(f"{name}.scales")
            self.linears[name] = (
                FloatLinear(weight, bias) if scales is None else Int8Linear(weight, scales, bias)
            )

    @property
    def float_layers(self) -> int:
        return sum(f"{name}.scales" not in self.tensors for name in self.body)

    @torch.inference_mode()
    def probabilities(self, texts: list[list[int]]) -> Tensor:
        """A row for each text, and a column for each label."""
        lengths = [len(text) for text in texts]
        hidden = self._hidden(torch.tensor([token for text in texts for token in text]), lengths)
        return torch.cat([self._head(text) for text in torch.split(hidden, lengths)])

    @abstractmethod
    def _hidden(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        """The last layer's row for each token of the pack."""

    @abstractmethod
    def _logits(self, text: Tensor) -> Tensor:
        """One row of logits, from the rows of one text."""

    def _head(self, text: Tensor) -> Tensor:
        logits = self._logits(text)
        separate = self._problem_type == "multi_label_classification" or logits.shape[1] == 1
        return logits.sigmoid() if separate else logits.softmax(1)

    def _norm(self, name: str, rows: Tensor) -> Tensor:
        weight, bias = self._vectors[f"{name}.weight"], self._vectors.get(f"{name}.bias")
        return functional.layer_norm(rows, weight.shape, weight, bias, self._norm_eps)


def attend(qkv: Tensor, lengths: list[int], masks: Sequence[Tensor | None]) -> Tensor:
    """Each text attends only to itself. The shape of `qkv` is (tokens, 3, heads, head size)."""
    texts = torch.split(qkv.permute(1, 2, 0, 3)[:, None], lengths, dim=3)
    results = [
        functional.scaled_dot_product_attention(query, key, value, mask)[0].transpose(0, 1)
        for (query, key, value), mask in zip(texts, masks, strict=True)
    ]
    return torch.cat(results).flatten(1)
