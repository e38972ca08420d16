"""A message's content: a string, or parts of text and images."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gateway.api.core.bodies import Name, WireModel
from gateway.errors import invalid, missing, unsupported
from gateway.neutral.requests import Image

Detail = Literal["auto", "low", "high", "original"]
TEXT_TYPES = ("text", "input_text", "output_text", "reasoning_text", "summary_text")


class ImageUrl(WireModel):
    url: str
    detail: Detail = "auto"


class ContentPart(WireModel):
    type: Name
    text: str | None = None
    refusal: str | None = None
    image_url: (
        Annotated[
            ImageUrl,
            BeforeValidator(
                lambda value: {"url": value} if isinstance(value, str) else value,
                json_schema_input_type=str | ImageUrl,
            ),
        ]
        | None
    ) = None
    detail: Detail = "auto"


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


Content = Annotated[
    list[ContentPart],
    Field(max_length=1024, fail_fast=True),
    BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart]),
]


def read_content(parts: list[ContentPart], role: str, param: str) -> tuple[str, list[Image]]:
    """Texts that follow one another are joined with a line break."""
    texts: list[str] = []
    images, length, separator = [], 0, ""
    for index, part in enumerate(parts):
        place = f"{param}[{index}]"
        if part.type not in ("image_url", "input_image"):
            texts.append(separator + _text(part, place))
            length, separator = length + len(texts[-1]), "\n"
        elif not part.image_url:
            raise missing(f"{place}.image_url")
        elif role == "system":
            raise invalid(place, "A system or developer message cannot hold an image")
        else:
            low = "low" in (part.detail, part.image_url.detail)
            images.append(Image(length, url=part.image_url.url, low_detail=low, param=place))
            separator = ""
    return "".join(texts), images


def _text(part: ContentPart, param: str) -> str:
    if part.type not in (*TEXT_TYPES, "refusal"):
        raise unsupported(param, f"Content of type {part.type!r}")
    field = "refusal" if part.type == "refusal" else "text"
    text: str | None = getattr(part, field)
    if text is None:
        raise missing(f"{param}.{field}")
    return text
