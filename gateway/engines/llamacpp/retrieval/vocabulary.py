"""The tokenizer that an imported encoder carries, in place of llama.cpp's version of it."""

import os
import sys

from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary
from gateway.weights.keys import TOKENIZER_KEY

BYTES_A_TOKEN = 1000


class EncoderVocabulary(LlamaVocabulary):
    """An encoder has no template, so a marker is always text."""

    def __init__(self, model: LlamaModel, rules: str) -> None:
        from tokenizers import Tokenizer  # no other worker needs it

        super().__init__(model)
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the cores are the model's
        self._tokenizer = Tokenizer.from_str(rules)
        self._tokenizer.encode_special_tokens = True

    def encode(
        self, text: str, *, continuing: bool = False, markers: bool = True, limit: int = sys.maxsize
    ) -> list[int]:
        # Unlike `encode`, this lets other threads run, and works out no offsets.
        (encoding,) = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        tokens: list[int] = encoding.ids
        return tokens


def vocabulary_of(model: LlamaModel) -> LlamaVocabulary:
    rules = model.metadata(TOKENIZER_KEY)
    return EncoderVocabulary(model, rules) if rules else LlamaVocabulary(model)


def own_tokenizer_memory(model: LlamaModel) -> int:
    return BYTES_A_TOKEN * model.vocabulary_size if model.metadata(TOKENIZER_KEY) else 0
