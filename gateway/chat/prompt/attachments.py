"""A note in place of an old picture or file that the model cannot be shown.

A client sends its history again with each turn, so a refusal of an old part would be for ever.
Only an attachment of the user's newest message is refused.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from gateway.neutral.requests import ChatRequest, Image, Message

NOTE = "[An attachment is left out here, because it cannot be shown.]"


def newest_attachments(request: ChatRequest) -> list[Image]:
    """Return the attachments of the user's newest message.

    A message that also holds a tool's result is skipped: an agent fetched those by itself.
    """
    with_results = {message.index for message in request.messages if message.role == "tool"} - {
        None
    }
    for message in reversed(request.messages):
        if message.role == "user" and message.index not in with_results:
            return message.images
    return []


def with_notes(request: ChatRequest, left_out: Iterable[Image]) -> ChatRequest:
    """Replace each of `left_out`, which must be the request's own Image objects, with a note."""
    params = {id(image): image.param for image in left_out}
    messages = [_noted(each, params) if each.images else each for each in request.messages]
    return replace(request, messages=messages, ignored=[*request.ignored, *params.values()])


def _noted(message: Message, left_out: dict[int, str]) -> Message:
    text, images, start = "", [], 0
    for image in message.images:
        text, start = text + message.content[start : image.offset], image.offset
        if id(image) not in left_out:
            images.append(replace(image, offset=len(text)))
            continue
        text += f"\n{NOTE}" if text and not text.endswith("\n") else NOTE
        text += "\n" if start < len(message.content) else ""
    return replace(message, content=text + message.content[start:], images=images, parts=[])
