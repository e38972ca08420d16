"""The request that a client is likely to send after an answer."""

from collections.abc import Callable

from msgspec.structs import replace

from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.requests import ChatRequest, Message

QUESTION = "?"  # stands for the user's next message


def next_turn(request: ChatRequest) -> Callable[[str], ChatRequest]:
    """Return a function from the answer's text to the likely next request.

    The function outlives the request, so it holds no image data.
    """
    history = [
        replace(message, images=[replace(image, data=b"") for image in message.images])
        for message in request.messages
    ]
    bare = replace(request, messages=[], prediction="", continue_final_message=False)
    begun = history.pop() if request.continue_final_message else Message("assistant", "")

    def after(answer: str) -> ChatRequest:
        whole = replace(begun, content=begun.content + answer)
        return replace(bare, messages=[*history, whole, Message("user", QUESTION)])

    return after


def before_question(tokens: list[int], vocabulary: Vocabulary) -> list[int]:
    """Cut the next turn's prompt at the last marker before its made-up user message."""
    markers = {marker.encode() for marker in vocabulary.control_markers + vocabulary.text_markers}
    is_past_question = False
    for index, token in reversed(list(enumerate(tokens))):
        spelling = vocabulary.spelling(token) if token >= 0 else b""  # negative: an image
        if is_past_question and spelling in markers:
            return tokens[:index]
        is_past_question |= QUESTION.encode() in spelling
    return []
