"""Prompts that need no template: texts, token ids, and a text with a suffix to fill in before."""

import sys
from typing import NamedTuple

from gateway.chat.length import check_characters, counted_tokens, token_count, too_long
from gateway.chat.vocabulary import Vocabulary
from gateway.errors import invalid
from gateway.neutral.requests import Text, TextRequest

MAX_TOTAL_TOKENS = 2**20


def read_texts(
    texts: list[Text], param: str, vocabulary: Vocabulary, context: int, most: int
) -> list[list[int]]:
    """Tokenize and check the prompts, each of which may have `most` tokens."""
    results, total = [], 0
    for index, text in enumerate(texts):
        place = f"{param}[{index}]" if len(texts) > 1 else param
        if isinstance(text, str):
            check_characters(len(text), context, place)
            text = encoded(text, vocabulary, whole=False, limit=counted_tokens(context))
        if len(text) > most:
            size = token_count(len(text), context)
            raise too_long(f"{size}, and at most {most} fit", context, place)
        total += len(text)
        check_total(total, param)
        if not text:
            raise invalid(place, "It has no tokens")
        check_ids(text, vocabulary, place)
        results.append(text)
    return results


def check_total(tokens: int, param: str) -> None:
    if tokens > MAX_TOTAL_TOKENS:
        raise invalid(param, f"There are over {MAX_TOTAL_TOKENS:,} tokens in all")


def encoded(
    text: str, vocabulary: Vocabulary, *, whole: bool, limit: int = sys.maxsize
) -> list[int]:
    """Tokenize a raw prompt, or a `whole` document.

    A prompt's markers become tokens, since its author acts as the template. A document's stay text.
    """
    tokens = vocabulary.encode(vocabulary.normalise(text), markers=not whole, limit=limit)
    opening = [] if tokens[:1] == vocabulary.opening else vocabulary.opening
    return opening + tokens + (vocabulary.closing if whole else [])


def spelled(tokens: list[int], vocabulary: Vocabulary) -> str:
    return b"".join(map(vocabulary.spelling, tokens)).decode(errors="replace")


def check_ids(tokens: list[int], vocabulary: Vocabulary, param: str) -> None:
    if outside := [token for token in tokens if not 0 <= token < vocabulary.size]:
        cause = f"It names token {outside[0]}, but ids run from 0 to {vocabulary.size - 1}"
        raise invalid(param, cause)


class InfillTokens(NamedTuple):
    prefix: int
    suffix: int
    middle: int


def infill_prompts(
    request: TextRequest, marks: InfillTokens, vocabulary: Vocabulary, context: int
) -> list[Text]:
    """Build fill-in-the-middle prompts. Markers in the caller's code stay text."""

    def tokens(text: Text, param: str) -> list[int]:
        if not isinstance(text, str):
            return text
        check_characters(len(text), context, param)
        text, limit = vocabulary.normalise(text), counted_tokens(context)
        return vocabulary.encode(text, continuing=True, markers=False, limit=limit)

    opening = [*vocabulary.opening, marks.prefix]
    closing = [marks.suffix, *tokens(request.suffix, "suffix"), marks.middle]
    return [opening + tokens(prompt, "prompt") + closing for prompt in request.prompts]
