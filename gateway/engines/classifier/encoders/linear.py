"""Linear layers over a pack of texts, in which no text can change another's result."""

from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor, nn

ZERO_POINT = 128  # oneDNN's fast kernels take unsigned activations

PACK_LENGTHS: ContextVar[list[int]] = ContextVar("pack_lengths")
"""The tokens in each text of the pack that this thread is computing."""


class FloatLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight, self._bias = weight.float(), None if bias is None else bias.float()

    def forward(self, rows: Tensor) -> Tensor:
        # Text by text, because the order of a float sum depends on the number of rows.
        texts = torch.split(rows, PACK_LENGTHS.get(), dim=1)
        return torch.cat([nn.functional.linear(t, self._weight, self._bias) for t in texts], dim=1)


class Int8Linear(nn.Module):
    """Scales each token and each output channel. Integer sums are exact in any order."""

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self._scales, self._bias = scales.clone(), bias
        self._zero_points = torch.zeros(len(scales), dtype=torch.int64)

    def forward(self, rows: Tensor) -> Tensor:
        scales = _row_scales(rows, 127)
        quantised = (rows / scales).add_(ZERO_POINT + 0.5).to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=quantised,
            x_scale=1.0,
            x_zero_point=ZERO_POINT,
            qw=self._packed,
            w_scale=self._scales,
            w_zero_point=self._zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        result *= scales
        return result if self._bias is None else result.add_(self._bias)


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    scales = _row_scales(weight.float(), weight_range())
    return (weight / scales).round().to(torch.int8), scales[:, 0].contiguous()


@cache
def weight_range() -> int:
    """Return the largest int8 weight that this CPU multiplies exactly, or 0 if torch has no kernel.

    Without VNNI, pairs of products are summed in 16 bits, which full-range weights overflow.
    """
    try:
        layer = Int8Linear(torch.full((64, 64), 127, dtype=torch.int8), torch.ones(64), None)
        total = layer(torch.ones(4, 64))[0, 0].item()
    except (AttributeError, RuntimeError):  # on Apple Silicon the operator exists, and raises
        return 0
    return 127 if abs(total - 64 * 127) < 1 else 63


def _row_scales(rows: Tensor, largest: int) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(largest)
