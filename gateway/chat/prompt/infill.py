"""The prompt that has a code model fill in the middle, between a text and its suffix."""

from typing import NamedTuple

from gateway.chat.length import check_characters, counted_tokens
from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.requests import Text, TextRequest


class InfillTokens(NamedTuple):
    prefix: int
    suffix: int
    middle: int


def infill_prompts(
    request: TextRequest, marks: InfillTokens, vocabulary: Vocabulary, context: int
) -> list[Text]:
    """Here the server writes the markers, so those in the caller's code stay text."""

    def tokens(text: Text, param: str) -> list[int]:
        if not isinstance(text, str):
            return text
        check_characters(len(text), context, param)
        text, limit = vocabulary.normalise(text), counted_tokens(context)
        return vocabulary.encode(text, continuing=True, markers=False, limit=limit)

    opening = [*vocabulary.opening, marks.prefix]
    closing = [marks.suffix, *tokens(request.suffix, "suffix"), marks.middle]
    return [opening + tokens(prompt, "prompt") + closing for prompt in request.prompts]
