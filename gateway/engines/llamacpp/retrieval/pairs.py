"""A query and a document, as the one text that a reranker reads."""

import re
import sys
from dataclasses import dataclass
from typing import Protocol

from gateway.chat.prompt.quoting import CUT, Quoter
from gateway.chat.prompt.raw_text import spelled
from gateway.chat.vocabulary import Vocabulary
from gateway.errors import GatewayError, invalid

_TEMPLATE = re.compile(r"(.*?)( ?)\{query\}(.*?)( ?)\{document\}(.*)", re.DOTALL)
_INSTRUCTION = re.compile(r"(?<=<Instruct>: ).*")  # Qwen's


@dataclass(frozen=True)
class Frame:
    """The tokens of a pair, but for its document."""

    opening: list[int]
    query: list[int]
    middle: list[int]
    closing: list[int]

    @property
    def overhead(self) -> int:
        return len(self.opening) + len(self.middle) + len(self.closing)

    def fitted(self, document: list[int], most: int) -> tuple[list[int], list[int]]:
        """Return the pair's two segments, cutting the longer text first, as transformers does."""
        room = most - self.overhead
        half = (room + (len(self.query) > len(document))) // 2
        query = self.query[: max(half, room - len(document))]
        return self.opening + query + self.middle, document[: room - len(query)] + self.closing


class PairFormat(Protocol):
    def frame(self, query: str, instruction: str | None) -> Frame: ...

    def document(self, text: str, limit: int) -> list[int]:
        """Tokenize a document. This may stop early once it has more than `limit` tokens."""


class SeparatedPairs:
    """A cross-encoder's format: `[CLS] query [SEP] document [SEP]`. RoBERTa doubles the middle."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        if not vocabulary.closing:
            raise GatewayError("it is a reranker with neither a separator nor a rerank template")
        self._vocabulary = vocabulary

    def frame(self, query: str, instruction: str | None) -> Frame:
        if instruction:
            raise _takes_no_instruction()
        opening, closing = self._vocabulary.opening, self._vocabulary.closing
        middle = closing * (2 if spelled(closing, self._vocabulary) == "</s>" else 1)
        return Frame(opening, self.document(query, sys.maxsize), middle, closing)

    def document(self, text: str, limit: int) -> list[int]:
        vocabulary = self._vocabulary
        return vocabulary.encode(vocabulary.normalise(text), markers=False, limit=limit)


class TemplatedPairs:
    """A language model's format: a prompt with `{query}` and `{document}` in it."""

    def __init__(self, vocabulary: Vocabulary, template: str) -> None:
        if not (parts := _TEMPLATE.fullmatch(template)):
            raise GatewayError("its rerank template does not have {query} and then {document}")
        self._vocabulary, self._quoter = vocabulary, Quoter(vocabulary)
        # A space belongs to the token of the word after it.
        self._opening, self._query_gap, self._middle, self._document_gap, closing = parts.groups()
        self._closing = self._encode(closing)

    def frame(self, query: str, instruction: str | None) -> Frame:
        text = self._opening
        if instruction:
            text, places = _INSTRUCTION.subn(lambda _: self._quoted(instruction), text)
            if not places:
                raise _takes_no_instruction()
        # A token may span the query's end and the line break after it.
        tokens = self._encode(self._query_gap + self._quoted(query) + self._middle)
        end = max(0, len(tokens) - len(self._encode(self._middle)))
        return Frame(
            self._encode(text, continuing=False), tokens[:end], tokens[end:], self._closing
        )

    def document(self, text: str, limit: int) -> list[int]:
        return self._encode(self._document_gap + self._quoted(text), limit=limit)

    def _quoted(self, text: str) -> str:
        return self._quoter.quote(text, from_model=False)

    def _encode(self, text: str, *, continuing: bool = True, limit: int = sys.maxsize) -> list[int]:
        tokens: list[int] = []
        for part in text.split(CUT):
            tokens += self._vocabulary.encode(part, continuing=continuing, limit=limit)
            continuing = True
            if len(tokens) > limit:
                break
        return tokens


def _takes_no_instruction() -> GatewayError:
    return invalid("instruction", "This reranker takes none", "unsupported_parameter")
