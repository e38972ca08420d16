"""A frozen multilingual encoder in int8, on ONNX Runtime. Any thread may use it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import sentencepiece
from numpy.typing import NDArray

from gateway.engines.classifier.encoders.sentence_files import TOKENIZER, SentenceFiles

# XLM-R's ids, which are SentencePiece's own moved up by one.
START, END, UNKNOWN = 0, 2, 3
MAX_TOKENS = 512


class SentenceEncoder:
    def __init__(self, files: SentenceFiles, threads: int) -> None:
        self._pieces = sentencepiece.SentencePieceProcessor(str(files.checkpoint / TOKENIZER))
        self._words = np.load(files.words, mmap_mode="r")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a text is too small to split, so each gets a thread
        self._session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
        self._threads = ThreadPoolExecutor(threads, "encoder")

    def encode(self, window: str) -> list[int]:
        pieces = self._pieces.encode(window)[: MAX_TOKENS - 2]
        return [START, *(piece + 1 if piece else UNKNOWN for piece in pieces), END]

    def embed(self, windows: list[list[int]]) -> list[NDArray[np.float32]]:
        """Embed each window in its own pass, so that none changes another's activation scales."""
        return list(self._threads.map(self._embed, windows))

    def _embed(self, tokens: list[int]) -> NDArray[np.float32]:
        rows = self._words[tokens]
        words = rows["values"] * rows["scale"][:, None]
        (means,) = self._session.run(None, {"words": words[None]})
        return np.asarray(means[0])
