"""A ModernBERT, BERT or XLM-R classifier, from its checkpoint to scores."""

import logging
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from gateway.engines.classifier.encoders.architecture import check_classifier
from gateway.engines.classifier.encoders.linear import weight_range
from gateway.engines.classifier.encoders.network import Network
from gateway.engines.classifier.encoders.quantisation import faithful_int8
from gateway.engines.classifier.encoders.tokens import EncoderTokenizer
from gateway.errors import GatewayError
from gateway.progress import Progress, Report
from gateway.weights.cache import cache_path, write_once
from gateway.weights.checkpoint import require_weights

QUANTISATION_VERSION = 2  # raise it when the same checkpoint would give a different file

logger = logging.getLogger(__name__)


class Encoder:
    def __init__(
        self, folder: Path, ad_label: str, threads: int, report: Report, *, int8: bool = True
    ) -> None:
        torch.set_num_threads(threads)
        architecture = check_classifier(folder, ad_label)
        self.labels = architecture.labels
        self._column = self.labels.index(ad_label)
        self._tokenizer = EncoderTokenizer(folder, architecture.max_tokens)
        files = require_weights(folder)
        if int8 and weight_range():
            files = [self._quantised(folder, files, report)]
        elif int8:
            logger.warning("torch has no int8 kernel here, so the encoder runs in float")
        self._network = Network(folder, read_safetensors(files))
        self.float_layers = self._network.float_layers

    def encode(self, window: str) -> list[int]:
        return self._tokenizer.encode(window)

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def raw_windows(self, text: str) -> list[list[int]]:
        """Split raw text, for a third-party checkpoint that never saw our normalised windows."""
        return self._tokenizer.windows(text)

    def score(self, windows: list[list[int]]) -> list[float]:
        scores = self._network.probabilities(windows)[:, self._column]
        if not scores.isfinite().all():
            raise GatewayError("The classifier computed scores that are not numbers.", status=500)
        return scores.tolist()

    def _quantised(self, folder: Path, files: list[Path], report: Report) -> Path:
        def write(target: Path) -> None:
            report(Progress("quantising"))
            build = partial(Network, folder)
            save_file(faithful_int8(build, read_safetensors(files), self.encode), target)

        def locate() -> Path:
            suffix = f"-v{QUANTISATION_VERSION}-{weight_range()}.safetensors"
            return cache_path(folder, [folder / "config.json", *files], suffix)

        path = locate()
        write_once(path, write, locate)
        return path


def read_safetensors(files: list[Path]) -> dict[str, torch.Tensor]:
    """Map the files' tensors, so that the embeddings of unused tokens take no memory."""
    try:
        return {name: tensor for file in files for name, tensor in load_file(file).items()}
    except SafetensorError as error:
        raise GatewayError(f"the weights in {files[0].parent} are damaged: {error}") from error
