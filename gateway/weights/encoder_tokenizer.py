"""An encoder's WordPiece or Unigram tokenizer as GGUF metadata.

llama.cpp's own versions differ from the originals, on Korean for one. So the file carries the
original, and llama.cpp's vocabulary only spells tokens. That one is WordPiece in either case,
since its Unigram would build a tree of 200 MB for XLM-R.
"""

import json
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from gateway.errors import GatewayError
from gateway.weights.architecture import cannot_import
from gateway.weights.keys import TOKENIZER_KEY, Metadata
from gateway.weights.tokenizer import CONTROL, NORMAL, UNUSED


class EncoderTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._rules: dict[str, Any] = json.loads(tokenizer.to_str())
        self._ids: dict[str, int] = tokenizer.get_vocab()
        self.last_id = max(self._ids.values())
        self._specials = {each["id"] for each in self._rules["added_tokens"] if each["special"]}
        if self._rules["model"]["type"] not in ("WordPiece", "Unigram"):
            raise cannot_import("an encoder whose tokenizer is neither WordPiece nor Unigram")
        empty = tokenizer.encode("").ids
        if len(empty) != 2:
            raise cannot_import("a tokenizer that does not put one token at each end of a text")
        self._opening, self._closing = empty
        self._word = tokenizer.encode("a", add_special_tokens=False).ids
        self._pair = tokenizer.encode("a", "a")
        self._separators = 2 if tokenizer.id_to_token(self._closing) == "</s>" else 1

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (file := folder / "tokenizer.json").exists():
            raise cannot_import("a checkpoint with no tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # the library has no class of its own
            raise GatewayError(f"cannot read {file}: {error}") from error
        return cls(tokenizer)

    def has_second_segment(self) -> bool:
        """Return whether a pair's document has token type 1. Refuse an unknown pair format."""
        query = [self._opening, *self._word, *[self._closing] * self._separators]
        document = [*self._word, self._closing]
        second = self._pair.type_ids[-1] == 1
        types = [0] * len(query) + [int(second)] * len(document)
        if (self._pair.ids, self._pair.type_ids) != (query + document, types):
            raise cannot_import("a tokenizer that frames a pair unlike BERT's and XLM-R's")
        return second

    def metadata(self, vocab_size: int, *, lowercases: bool) -> Metadata:
        known = {index: text for text, index in self._ids.items()}
        texts = [known.get(index, f"[PAD{index}]") for index in range(vocab_size)]
        types = [NORMAL if index in known else UNUSED for index in range(vocab_size)]
        for index in self._specials:
            types[index] = CONTROL
        values = {
            "model": "bert",
            "tokens": list(map(self._respelled, texts, types)),
            "token_type": types,
            "unknown_token_id": self._unknown,
            "bos_token_id": self._opening,
            "eos_token_id": self._closing,
            "seperator_token_id": self._closing,  # so spelled
            "add_eos_token": True,
            "add_sep_token": self._separators == 2,
        }
        original = json.dumps(self._for_plain_text(lowercases), ensure_ascii=False)
        return {f"tokenizer.ggml.{key}": values[key] for key in values} | {TOKENIZER_KEY: original}

    @property
    def _unknown(self) -> int:
        model = self._rules["model"]
        return self._ids.get(model.get("unk_token"), model.get("unk_id") or 0)

    def _respelled(self, text: str, kind: int) -> str:
        """Respell a piece: llama.cpp marks those that begin a word, and WordPiece the others."""
        prefix = self._rules["model"].get("continuing_subword_prefix")
        if kind != NORMAL or not prefix:
            return text
        return text[len(prefix) :] if text.startswith(prefix) and text != prefix else f"▁{text}"

    def _for_plain_text(self, lowercases: bool) -> dict[str, Any]:
        """Return the tokenizer's rules, changed so that a typed `[SEP]` or `</s>` is text."""
        rules = self._rules
        if rules["model"]["type"] == "Unigram":
            # It would find them among its ordinary pieces, but no word has a space to match.
            pieces = [
                [f" {text}" if index in self._specials else text, score]
                for index, (text, score) in enumerate(rules["model"]["vocab"])
            ]
            # An added token's id follows from what is before it, so none can just be left out.
            added = [
                each | {"content": f" {each['content']}"} if each["id"] in self._specials else each
                for each in rules["added_tokens"]
            ]
            rules = rules | {"model": rules["model"] | {"vocab": pieces}, "added_tokens": added}
        if lowercases:
            steps = filter(None, [{"type": "Lowercase"}, rules["normalizer"]])
            rules = rules | {"normalizer": {"type": "Sequence", "normalizers": list(steps)}}
        return rules
