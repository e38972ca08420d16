"""A message's content: a string, or parts of text and images."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.content import MAX_PARTS, Joined, as_parts, join_parts
from gateway.api.core.parts import HistoryPart
from gateway.errors import invalid, missing, required, unsupported
from gateway.neutral.requests import Image

Detail = Literal["auto", "low", "high", "original"]
TEXT_TYPES = ("text", "input_text", "output_text", "reasoning_text", "summary_text")
IMAGE_TYPES = ("image_url", "input_image")


class ImageUrl(WireModel):
    url: str
    detail: Detail = "auto"


class ContentPart(HistoryPart):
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

    def unread_fields(self) -> Sequence[str]:
        if self.type not in (*TEXT_TYPES, "refusal", *IMAGE_TYPES):
            return ()  # all of it is left out
        own = "image_url" if self.type in IMAGE_TYPES else "text"
        others = {"text", "refusal", "image_url"} - {"refusal" if self.type == "refusal" else own}
        return [*self.unread, *(name for name in sorted(others) if getattr(self, name))]


Content = Annotated[
    list[ContentPart],
    Field(max_length=MAX_PARTS, fail_fast=True),
    BeforeValidator(as_parts, json_schema_input_type=str | list[ContentPart]),
]


def read_content(parts: list[ContentPart], role: str, param: str) -> Joined:
    return join_parts(_read(part, role, f"{param}[{index}]") for index, part in enumerate(parts))


def _read(part: ContentPart, role: str, param: str) -> str | Image:
    if part.type in TEXT_TYPES:
        return required(part.text, f"{param}.text")
    if part.type == "refusal":
        return required(part.refusal, f"{param}.refusal")
    if part.type not in IMAGE_TYPES:
        error = unsupported(param, f"Content of type {part.type!r}")
    elif not part.image_url:  # it may have a file_id
        error = missing(f"{param}.image_url")
    elif role == "system":
        error = invalid(param, "A system or developer message cannot hold an image")
    else:
        low = "low" in (part.detail, part.image_url.detail)
        return Image(0, url=part.image_url.url, low_detail=low, param=param)
    if role == "system":
        raise error
    return Image(0, param=param, error=error)
