"""A ModernBERT classifier, from its checkpoint to scores."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from gateway.engines.classifier.architecture import Architecture
from gateway.engines.classifier.linear import weight_range
from gateway.engines.classifier.network import Network, linear_names
from gateway.engines.classifier.quantisation import faithful_int8
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.cache import cache_path, write_once
from gateway.weights.checkpoint import require_weights

QUANTISATION_VERSION = 1  # raise it when the same checkpoint would give a different file


class Encoder:
    def __init__(
        self, folder: Path, ad_label: str, threads: int, report: Report, *, int8: bool = True
    ) -> None:
        torch.set_num_threads(threads)
        self._architecture = architecture = Architecture.read(folder, ad_label)
        self.labels = architecture.labels
        self._column = self.labels.index(ad_label)
        self._tokenizer = load_tokenizer(folder)
        files = require_weights(folder)
        try:
            if int8:
                files = [self._quantised(folder, files, report)]
            tensors = _read(files)
            self._network = Network(architecture, tensors)
        except KeyError as error:
            message = f"{folder} lacks the tensor {error}. Its labels are: {', '.join(self.labels)}"
            raise GatewayError(message) from error
        self.float_layers = sum(f"{n}.scales" not in tensors for n in linear_names(architecture))

    def encode(self, window: str) -> list[int]:
        return list(self._tokenizer.encode(window).ids)

    def score(self, windows: list[list[int]]) -> list[float]:
        scores = self._network.probabilities(windows)[:, self._column]
        if not scores.isfinite().all():
            raise GatewayError("The classifier computed scores that are not numbers.", status=500)
        return scores.tolist()

    def _quantised(self, folder: Path, files: list[Path], report: Report) -> Path:
        def write(partial: Path) -> None:
            report(Progress("quantising"))
            save_file(faithful_int8(self._architecture, _read(files), self.encode), partial)

        suffix = f"-v{QUANTISATION_VERSION}-{weight_range()}.safetensors"
        path = cache_path(folder, [folder / "config.json", *files], suffix)
        write_once(path, write)
        return path


def load_tokenizer(folder: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # the library raises nothing narrower
        raise GatewayError(f"cannot read {folder / 'tokenizer.json'}: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # a typed [SEP] is text
    return tokenizer


def _read(files: list[Path]) -> dict[str, torch.Tensor]:
    """The files are mapped, so the embeddings of unused tokens take no memory."""
    try:
        return {name: tensor for file in files for name, tensor in load_file(file).items()}
    except SafetensorError as error:
        raise GatewayError(f"the weights in {files[0].parent} are damaged: {error}") from error
