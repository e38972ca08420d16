"""Writes a checkpoint as a GGUF, with one tensor in memory at a time."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import gguf
import numpy as np
from numpy.typing import NDArray

from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.architecture import cannot_import
from gateway.weights.checkpoint import Checkpoint
from gateway.weights.decoder_layout import decoder_layout
from gateway.weights.encoder import Encoder
from gateway.weights.encoder_layout import encoder_layout
from gateway.weights.tensors import Tensor

Q8_0, F32 = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.F32
ROWS_AT_ONCE = 4096  # a whole embedding matrix in float32 can take gigabytes


@dataclass(frozen=True)
class _Written:
    tensor: Tensor
    type: gguf.GGMLQuantizationType

    @classmethod
    def of(cls, tensor: Tensor, *, exact: bool) -> Self:
        if tensor.dtype not in ("F32", "F16", "BF16"):
            raise cannot_import(f"the {tensor.dtype} tensor {tensor.name}")
        kind = gguf.GGMLQuantizationType[tensor.dtype] if exact else Q8_0
        block, _ = gguf.GGML_QUANT_SIZES[kind]
        suits = len(tensor.shape) == 2 and tensor.shape[1] % block == 0 and not tensor.stays_exact
        return cls(tensor, kind if suits else F32)

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.tensor.shape, self.type)

    @property
    def size(self) -> int:
        return math.prod(self.byte_shape)

    def encode(self) -> NDArray[np.uint8]:
        tensor, encoded = self.tensor, np.empty(self.byte_shape, np.uint8)
        rows, encoded_rows = np.atleast_2d(tensor.read()), np.atleast_2d(encoded)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            chunk = rows[start : start + ROWS_AT_ONCE].astype(np.float32)
            if not np.isfinite(chunk).all():
                raise GatewayError(f"{tensor.file} is damaged: {tensor.name} holds NaN or infinity")
            encoded_rows[start : start + len(chunk)] = gguf.quantize(chunk, self.type).view(
                np.uint8
            )
        return encoded


def convert(checkpoint: Checkpoint, target: Path, report: Report, *, exact: bool = False) -> None:
    """Write the checkpoint as Q8_0, or with its `exact` values for a quantizer to read."""
    architecture = checkpoint.architecture
    if isinstance(architecture, Encoder):
        own, tensors = encoder_layout(checkpoint, architecture)
    else:
        own, tensors = decoder_layout(checkpoint, architecture)
    metadata = {
        "general.file_type": int(gguf.LlamaFileType.MOSTLY_Q8_0),
        "general.quantization_version": gguf.GGML_QUANT_VERSION,
        **own,
    }
    written = {name: _Written.of(tensor, exact=exact) for name, tensor in tensors.items()}
    with closing(gguf.GGUFWriter(target, architecture.name)) as writer:
        for key, value in metadata.items():
            unsigned = type(value) is int  # llama.cpp wants its counts and ids as uint32
            kind = gguf.GGUFValueType.UINT32 if unsigned else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for name, each in written.items():
            writer.add_tensor_info(name, each.byte_shape, np.dtype(np.uint8), each.size, each.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done, total = 0, sum(each.size for each in written.values())
        for each in written.values():
            writer.write_tensor_data(each.encode())
            done += each.size
            report(Progress("importing", done, total))
