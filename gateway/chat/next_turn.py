"""The request that a client is likely to send after an answer."""

from collections.abc import Callable

from msgspec.structs import replace

from gateway.neutral.requests import ChatRequest, Message


def next_turn(request: ChatRequest) -> Callable[[str], ChatRequest]:
    """It takes the answer's text. It is kept after the request ends, so it holds no image."""
    history = [
        replace(message, images=[replace(image, data=b"") for image in message.images])
        for message in request.messages
    ]
    bare = replace(request, messages=[], prediction="")

    def after(answer: str) -> ChatRequest:
        return replace(
            bare, messages=[*history, Message("assistant", answer), Message("user", "?")]
        )

    return after
