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
    bare = replace(request, messages=[], prediction="", continue_final_message=False)
    begun = history.pop() if request.continue_final_message else Message("assistant", "")

    def after(answer: str) -> ChatRequest:
        whole = replace(begun, content=begun.content + answer)
        return replace(bare, messages=[*history, whole, Message("user", "?")])

    return after
