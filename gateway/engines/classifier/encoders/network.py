"""Runs transformers' own model on texts that are packed end to end, with our linear layers."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from gateway.engines.classifier.encoders.architecture import CLASSIFIER_CLASSES, read_architecture
from gateway.engines.classifier.encoders.linear import PACK_LENGTHS, FloatLinear, Int8Linear
from gateway.errors import GatewayError

IN_BODY = re.compile(r"\.layers?\.\d+\.")


class Network:
    def __init__(self, folder: Path, tensors: Mapping[str, Tensor]) -> None:
        """Build the model. A linear layer that has `.scales` among the tensors is int8."""
        self._architecture = architecture = read_architecture(folder)
        family = getattr(transformers, CLASSIFIER_CLASSES[architecture.model_type])
        config = family.config_class.from_json_file(folder / "config.json")
        config._attn_implementation = "packed"  # a file's own choice could name code to download
        config.chunk_size_feed_forward = 0
        with no_init_weights():
            self._model = model = family(config).eval()
        self.tensors = {_current_name(name): tensor for name, tensor in tensors.items()}
        for name, parameter in model.named_parameters():
            if name not in self.tensors or self.tensors[name].shape != parameter.shape:
                raise GatewayError(
                    f"{folder} lacks the tensor {name!r}, in the shape that its config gives. "
                    f"Its labels are: {', '.join(architecture.labels)}"
                )
        self.body = {
            name: self._linear(name)
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and IN_BODY.search(name)
        }
        for name, layer in self.body.items():
            model.set_submodule(name, layer)
        # The word vectors stay as they are in the mapped file, so unused ones take no memory.
        words = model.get_input_embeddings()
        words.register_forward_hook(lambda _module, _tokens, rows: rows.float())
        rest = {
            name: self.tensors[name] if parameter is words.weight else self.tensors[name].float()
            for name, parameter in model.named_parameters()
        }
        model.load_state_dict(rest, assign=True)

    @property
    def float_layers(self) -> int:
        return sum(isinstance(layer, FloatLinear) for layer in self.body.values())

    @torch.inference_mode()
    def probabilities(self, texts: list[list[int]]) -> Tensor:
        """Return a row for each text, and a column for each label."""
        PACK_LENGTHS.set(lengths := [len(text) for text in texts])
        tokens = torch.tensor([[token for text in texts for token in text]])
        positions = torch.cat([torch.arange(length) for length in lengths])[None]
        inputs = {"position_ids": positions + self._architecture.first_position}
        if self._architecture.model_type != "modernbert":
            inputs["token_type_ids"] = torch.zeros_like(tokens)
        hidden = self._model.base_model(tokens, **inputs)[0]
        return torch.cat([self._head(text) for text in torch.split(hidden, lengths, dim=1)])

    def _linear(self, name: str) -> nn.Module:
        weight, bias = self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias")
        scales = self.tensors.get(f"{name}.scales")
        return FloatLinear(weight, bias) if scales is None else Int8Linear(weight, scales, bias)

    def _head(self, text: Tensor) -> Tensor:
        model = self._model
        if self._architecture.model_type == "modernbert":
            text = model.head(
                text[:, 0] if model.config.classifier_pooling == "cls" else text.mean(1)
            )
        elif self._architecture.model_type == "bert":
            text = model.bert.pooler(text)
        logits: Tensor = model.classifier(text)
        separate = model.config.problem_type == "multi_label_classification" or logits.shape[1] == 1
        return logits.sigmoid() if separate else logits.softmax(1)


def _attend_within_texts(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_mask: None, **options: Any
) -> tuple[Tensor, None]:
    """Attend within each text of a pack. Each tensor's shape is (1, heads, tokens, head size)."""
    lengths, window, results = PACK_LENGTHS.get(), options.get("sliding_window"), []
    parts = (torch.split(each, lengths, dim=2) for each in (query, key, value))
    for length, queries, keys, values in zip(lengths, *parts, strict=True):
        mask = None
        if window and length > window:
            mask = torch.ones(length, length, dtype=torch.bool).triu(1 - window).tril(window - 1)
        results.append(nn.functional.scaled_dot_product_attention(queries, keys, values, mask))
    return torch.cat(results, dim=2).transpose(1, 2), None


def _current_name(name: str) -> str:
    """Translate the TensorFlow names that some checkpoints keep for a norm's tensors."""
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


transformers.AttentionInterface.register("packed", _attend_within_texts)
