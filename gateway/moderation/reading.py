"""Which text of a request the pre-filter reads."""

from dataclasses import dataclass
from itertools import takewhile
from typing import assert_never

from gateway.neutral.requests import (
    ChatRequest,
    ClassifyRequest,
    DetokenizeRequest,
    EmbedRequest,
    Message,
    Request,
    Text,
    TextRequest,
    TokenizeRequest,
)


@dataclass(frozen=True)
class UserInput:
    texts: list[Text]
    param: str


def user_input(request: Request) -> UserInput | None:
    """None for a request that takes no pass of a language model.

    A new kind of request fails the type check until it is listed here.
    """
    match request:
        case ChatRequest():
            return UserInput(_new_user_texts(request.messages), "messages")
        case TextRequest():
            return UserInput(request.prompts, "prompt")
        case EmbedRequest():
            return UserInput(request.inputs, "input")
        case TokenizeRequest() | DetokenizeRequest() | ClassifyRequest():
            return None
        case _:
            assert_never(request)


def _new_user_texts(messages: list[Message]) -> list[Text]:
    """What the user has said since the assistant last spoke."""
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
    return [message.content for message in reversed(latest) if message.role == "user"]
