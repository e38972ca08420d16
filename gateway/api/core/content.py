"""A history's limits, and a message's content: a string, or parts of text and images."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from gateway.neutral.requests import Image, TextPart

MAX_MESSAGES = 8192
MAX_PARTS = 1024


def as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Joined(NamedTuple):
    text: str
    images: list[Image]
    parts: list[TextPart]


def join_parts(parts: Iterable[str | Image]) -> Joined:
    """Join adjacent texts with line breaks, and note where each text and image is in the result."""
    texts: list[str] = []
    images, spans, length, separator = [], [], 0, ""
    for index, part in enumerate(parts):
        if isinstance(part, str):
            texts.append(separator + part)
            length, separator = length + len(texts[-1]), "\n"
            spans.append(TextPart(index, length - len(part), length))
        else:
            images.append(replace(part, offset=length))
            separator = ""
    return Joined("".join(texts), images, spans if len(spans) > 1 else [])
