"""The tokens of texts to embed and of pairs to rank. One that is too long is refused, or cut."""

from dataclasses import dataclass, field

from gateway.chat.length import (
    MAX_CHARACTERS_PER_TOKEN,
    check_characters,
    counted_tokens,
    token_count,
    too_long,
)
from gateway.chat.prompt.raw_text import check_ids, check_total, encoded
from gateway.chat.vocabulary import Vocabulary
from gateway.engines.llamacpp.retrieval.pairs import PairFormat
from gateway.errors import invalid
from gateway.neutral.requests import EmbedRequest, RerankRequest, RetrievalRequest


@dataclass(frozen=True)
class Input:
    tokens: list[int]
    first_segment: int
    """The length of the first segment. The remaining tokens are a pair's document."""


@dataclass
class Inputs:
    items: list[Input] = field(default_factory=list)
    tokens: int = 0
    truncated: int = 0

    def add(self, first: list[int], second: list[int], *, was_cut: bool, param: str) -> None:
        self.items.append(Input(first + second, len(first)))
        self.tokens += len(first) + len(second)
        self.truncated += was_cut
        check_total(self.tokens, param)


class _Limit:
    def __init__(self, request: RetrievalRequest, context: int) -> None:
        self._context, self._cuts = context, request.truncates
        self.most = min(context, request.max_input_tokens or context)
        self.counted = counted_tokens(context)

    def readable(self, text: str, place: str) -> str:
        """Return as much of the text as is worth tokenizing."""
        if not self._cuts:
            check_characters(len(text), self._context, place)
        return text[: self._context * MAX_CHARACTERS_PER_TOKEN]

    def must_cut(self, tokens: int, place: str) -> bool:
        if tokens > self.most and not self._cuts:
            size = token_count(tokens, self._context)
            advice = 'Set truncation to "auto" to have it cut'
            raise too_long(f"{size}, and at most {self.most} fit. {advice}", self._context, place)
        return tokens > self.most


def texts_to_embed(request: EmbedRequest, vocabulary: Vocabulary, context: int) -> Inputs:
    inputs, limit = Inputs(), _Limit(request, context)
    for index, text in enumerate(request.inputs):
        place = f"input[{index}]" if len(request.inputs) > 1 else "input"
        if isinstance(text, str):
            read = limit.readable(text, place)
            tokens = encoded(read, vocabulary, whole=True, limit=limit.counted)
            was_cut = len(read) < len(text)
        else:
            tokens, was_cut = text, False
        if limit.must_cut(len(tokens), place):
            closing = vocabulary.closing if tokens[-1:] == vocabulary.closing else []
            tokens, was_cut = tokens[: limit.most - len(closing)] + closing, True
        if not tokens:
            raise invalid(place, "It has no tokens")
        check_ids(tokens, vocabulary, place)
        inputs.add(tokens, [], was_cut=was_cut, param="input")
    return inputs


def pairs_to_rank(request: RerankRequest, pairs: PairFormat, context: int) -> Inputs:
    inputs, limit = Inputs(), _Limit(request, context)
    query = limit.readable(request.query, "query")
    frame = pairs.frame(query, request.instruction)
    if frame.overhead + 2 > limit.most:
        size = f"a prompt of {frame.overhead} tokens around it, and at most {limit.most} fit"
        raise too_long(size, context, "query")
    limit.must_cut(frame.overhead + len(frame.query), "query")
    for index, text in enumerate(request.documents):
        place = f"documents[{index}]"
        read = limit.readable(text, place)
        whole = pairs.document(read, limit.counted)
        document = whole[: request.max_document_tokens]
        was_cut = (
            limit.must_cut(frame.overhead + len(frame.query) + len(document), place)
            or len(document) < len(whole)
            or len(query) + len(read) < len(request.query) + len(text)
        )
        inputs.add(*frame.fitted(document, limit.most), was_cut=was_cut, param="documents")
    return inputs
