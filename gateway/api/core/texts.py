"""A field that takes a text, its tokens, or a list of either."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from gateway.neutral.requests import Text

MAX_TEXTS = 2048
MAX_CHARACTERS = 2**22  # of all its texts together

TokenId = Annotated[int, Field(ge=0, lt=2**31)]


def _is_tokens(value: Any) -> bool:
    return isinstance(value, list) and all(
        type(each) is int and abs(each) < 2**31 for each in value
    )


def check_size(texts: Sequence[Text]) -> None:
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise ValueError(f"Input should have at most {MAX_CHARACTERS:,} characters in all")


def _read(value: Any) -> list[Text]:
    texts: Any = [value] if isinstance(value, str) or _is_tokens(value) else value
    if not isinstance(texts, list) or len(texts) > MAX_TEXTS:
        raise ValueError(
            f"Input should be a text, token ids, or a list of up to {MAX_TEXTS} of them"
        )
    if not (all(isinstance(each, str) for each in texts) or all(map(_is_tokens, texts))):
        raise ValueError("Input should hold only texts, or only token ids")
    if not all(texts):
        raise ValueError("Input should not be empty, nor hold anything empty")
    check_size(texts)
    return list(texts)


Texts = Annotated[
    list[Text],
    PlainValidator(_read, json_schema_input_type=str | list[str] | list[int] | list[list[int]]),
]
