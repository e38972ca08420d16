"""A history's limits, and a message's content: a string, or parts of text and images."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from gateway.neutral.requests import Image

MAX_MESSAGES = 8192
MAX_PARTS = 1024


def as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def join_parts(parts: Iterable[str | Image]) -> tuple[str, list[Image]]:
    """Join adjacent texts with line breaks, and give each image its offset in the result."""
    texts: list[str] = []
    images, length, separator = [], 0, ""
    for part in parts:
        if isinstance(part, str):
            texts.append(separator + part)
            length, separator = length + len(texts[-1]), "\n"
        else:
            images.append(replace(part, offset=length))
            separator = ""
    return "".join(texts), images
