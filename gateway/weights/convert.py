"""Writes a checkpoint as a GGUF, with one tensor in memory at a time."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which most checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.architecture import Architecture, cannot_import
from gateway.weights.checkpoint import Checkpoint
from gateway.weights.sampling import sampling_metadata
from gateway.weights.tokenizer import tokenizer_metadata

Q8_0, F32 = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.F32
ROWS_AT_ONCE = 4096  # a whole embedding matrix in float32 can take gigabytes


@dataclass(frozen=True)
class _Tensor:
    file: Path
    name: str
    gguf_name: str
    shape: tuple[int, ...]
    matrix_type: gguf.GGMLQuantizationType

    @property
    def type(self) -> gguf.GGMLQuantizationType:
        block, _ = gguf.GGML_QUANT_SIZES[self.matrix_type]
        return self.matrix_type if len(self.shape) == 2 and self.shape[1] % block == 0 else F32

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.shape, self.type)

    @property
    def size(self) -> int:
        return math.prod(self.byte_shape)


def convert(checkpoint: Checkpoint, target: Path, report: Report, *, exact: bool = False) -> None:
    """As Q8_0, or in the checkpoint's `exact` values, for a quantizer to read."""
    architecture = checkpoint.architecture
    metadata = {
        "general.file_type": int(gguf.LlamaFileType.MOSTLY_Q8_0),
        "general.quantization_version": gguf.GGML_QUANT_VERSION,
        **architecture.metadata(),
        **tokenizer_metadata(checkpoint.folder, architecture.vocab_size),
        **sampling_metadata(checkpoint.folder),
    }
    tensors = _list_tensors(checkpoint, exact=exact)
    with closing(gguf.GGUFWriter(target, architecture.name)) as writer:
        for key, value in metadata.items():
            unsigned = type(value) is int  # llama.cpp wants its counts and ids as uint32
            kind = gguf.GGUFValueType.UINT32 if unsigned else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for tensor in tensors:
            writer.add_tensor_info(
                tensor.gguf_name, tensor.byte_shape, np.dtype(np.uint8), tensor.size, tensor.type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done, total = 0, sum(tensor.size for tensor in tensors)
        for tensor in tensors:
            writer.write_tensor_data(_encode(tensor, architecture))
            done += tensor.size
            report(Progress("importing", done, total))


def _list_tensors(checkpoint: Checkpoint, *, exact: bool) -> list[_Tensor]:
    architecture = checkpoint.architecture
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[architecture.name.upper()], architecture.num_hidden_layers
    )
    tensors = []
    for file in (checkpoint.folder / name for name in checkpoint.weight_names):
        with _open(file) as weights:
            for name in weights.keys():  # noqa: SIM118 (not a mapping)
                if name.endswith("rotary_emb.inv_freq"):  # derived, but older files hold it
                    continue
                stored = weights.get_slice(name)
                gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
                if gguf_name is None or stored.get_dtype() not in ("F32", "F16", "BF16"):
                    raise cannot_import(f"the {stored.get_dtype()} tensor {name}")
                kind = gguf.GGMLQuantizationType[stored.get_dtype()] if exact else Q8_0
                tensors.append(_Tensor(file, name, gguf_name, tuple(stored.get_shape()), kind))
    # Without an output matrix llama.cpp uses the embeddings, whether or not they are tied.
    has_output = any(tensor.gguf_name == "output.weight" for tensor in tensors)
    if not has_output and not architecture.tie_word_embeddings:
        raise GatewayError("it has no lm_head.weight, and its embeddings are not tied")
    return tensors


def _encode(tensor: _Tensor, architecture: Architecture) -> NDArray[np.uint8]:
    encoded = np.empty(tensor.byte_shape, np.uint8)
    with _open(tensor.file) as weights:
        values = weights.get_tensor(tensor.name)
    if architecture.name == "llama" and tensor.gguf_name.split(".")[-2] in ("attn_q", "attn_k"):
        # transformers rotates a head's two halves; llama.cpp's Llama rotates adjacent pairs.
        halves = values.reshape(-1, 2, architecture.head_size // 2, *values.shape[1:])
        values = halves.swapaxes(1, 2).reshape(values.shape)
    rows, encoded_rows = np.atleast_2d(values), np.atleast_2d(encoded)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = rows[start : start + ROWS_AT_ONCE].astype(np.float32)
        if not np.isfinite(chunk).all():
            raise GatewayError(f"{tensor.file} is damaged: {tensor.name} holds NaN or infinity")
        encoded_rows[start : start + len(chunk)] = gguf.quantize(chunk, tensor.type).view(np.uint8)
    return encoded


def _open(file: Path) -> Any:
    try:
        return safe_open(file, framework="numpy")
    except SafetensorError as error:
        raise GatewayError(f"{file} is damaged: {error}") from error
