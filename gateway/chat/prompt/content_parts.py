"""Gives a template typed content parts where it wants them, as transformers' processors do."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gateway.chat.families.family import Messages
from gateway.chat.prompt.quoting import IMAGE
from gateway.chat.prompt.template import ChatTemplate
from gateway.errors import GatewayError

_FIRST, _SECOND = "probe5e1c", "probe9b2d"


class PartsTemplate(ChatTemplate):
    """A template for string contents with an IMAGE for each image, which the prompt keeps.

    The template's own image marker is taken out, since the projector writes the markers.
    """

    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        super().__init__(source, special_tokens)
        as_string, as_parts = self._probe(_FIRST), self._probe([_text(_FIRST)])
        self._needs_parts = _FIRST in (as_parts or "") and _FIRST not in (as_string or "")
        self.drops_messages = not (as_string is None or _FIRST in as_string or self._needs_parts)
        around = self._probe(_parts(f"{_FIRST}{IMAGE}{_SECOND}")) or ""
        between, found, _ = around.partition(_FIRST)[2].partition(_SECOND)
        prints_the_list = "'type'" in around or '"type"' in around
        self._marker = between.strip() if found and not prints_the_list else ""

    def render(
        self,
        messages: Messages,
        arguments: Mapping[str, Any],
        tools: list[dict[str, Any]] | None = None,
    ) -> str:
        contents = [message.get("content") for message in messages]
        images = sum(content.count(IMAGE) for content in contents if isinstance(content, str))
        if images and self._marker:
            typed = [self._typed(message, with_images=True) for message in messages]
            prompt = ""
            with suppress(GatewayError):
                prompt = super().render(typed, arguments, tools)
            # Otherwise the template drops some role's images, or a client typed the marker.
            if prompt.count(self._marker) == images:
                return prompt.replace(self._marker, IMAGE)
        plain = [self._typed(message, with_images=False) for message in messages]
        return super().render(plain, arguments, tools)

    def _typed(self, message: dict[str, Any], *, with_images: bool) -> dict[str, Any]:
        content = message.get("content")
        if not isinstance(content, str):
            return message
        if with_images and IMAGE in content:
            return message | {"content": _parts(content)}
        return message | {"content": [_text(content)]} if self._needs_parts else message

    def _probe(self, content: str | list[dict[str, str]]) -> str | None:
        try:
            return super().render([{"role": "user", "content": content}], {})
        except GatewayError:
            return None


def _parts(content: str) -> list[dict[str, str]]:
    parts = []
    for index, text in enumerate(content.split(IMAGE)):
        if index:
            parts.append({"type": "image"})
        if text:
            parts.append(_text(text))
    return parts


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
