"""Quantises a checkpoint, keeping in float the layers that int8 would change too much."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import Tensor, nn

from gateway.engines.classifier.encoders.linear import Int8Linear, quantise
from gateway.engines.classifier.encoders.network import Network

SAMPLES = Path(__file__).with_name("samples.txt")
MEAN_TOLERANCE, WORST_TOLERANCE = 0.02, 0.2  # between the probabilities of int8 and fp32
FLOAT_SHARES = [0, 1 / 16, 1 / 8, 1 / 4, 1 / 2]

logger = logging.getLogger(__name__)


def faithful_int8(
    build: Callable[[dict[str, Tensor]], Network],
    checkpoint: dict[str, Tensor],
    encode: Callable[[str], list[int]],
) -> dict[str, Tensor]:
    network = build(checkpoint)
    floats = network.tensors
    texts = [encode(line) for line in SAMPLES.read_text("utf-8").splitlines()]
    quantised = {name: quantise(floats[f"{name}.weight"]) for name in network.body}
    expected, errors = _reference(network, quantised, texts)
    worst_first = sorted(errors, key=errors.__getitem__, reverse=True)
    for share in FLOAT_SHARES:
        tensors = dict(floats)
        for name in worst_first[round(share * len(worst_first)) :]:
            tensors[f"{name}.weight"], tensors[f"{name}.scales"] = quantised[name]
        gaps = (build(tensors).probabilities(texts) - expected).abs().amax(1)
        if gaps.mean() <= MEAN_TOLERANCE and gaps.max() <= WORST_TOLERANCE:
            return tensors
    logger.warning("int8 changes this encoder's scores too much, so it runs in float")
    return floats


def _reference(
    network: Network, quantised: dict[str, tuple[Tensor, Tensor]], texts: list[list[int]]
) -> tuple[Tensor, dict[str, float]]:
    """Return the fp32 probabilities, and each layer's relative error in int8 on the same inputs."""
    errors = {}

    def compare(name: str, _: nn.Module, inputs: tuple[Tensor], exact: Tensor) -> None:
        rounded = Int8Linear(*quantised[name], network.tensors.get(f"{name}.bias"))(*inputs)
        errors[name] = float(((rounded - exact).norm(dim=-1) / exact.norm(dim=-1)).mean())

    for name, layer in network.body.items():
        layer.register_forward_hook(partial(compare, name))
    return network.probabilities(texts), errors
