"""Which text of a request the pre-filter reads, and how much one call may have scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from gateway.chat.length import MAX_CHARACTERS_PER_TOKEN, check_characters
from gateway.neutral.requests import (
    ChatRequest,
    ClassifyRequest,
    DetokenizeRequest,
    EmbedRequest,
    Message,
    Request,
    RerankRequest,
    TeachRequest,
    Text,
    TextRequest,
    TokenizeRequest,
)
from gateway.unicode import is_blank

MAX_TEXTS = 128
MAX_TEXT_CHARACTERS = 20_000


@dataclass(frozen=True)
class UserInput:
    texts: list[Text]
    indexes: Sequence[int | None]
    """Where each text stands in the list that the client sent."""
    param: str
    may_be_cut: bool = False

    def readable(self, context: int) -> list[Text]:
        """Return the texts, less the ends that a model which cuts its inputs will never read."""
        most = context * MAX_CHARACTERS_PER_TOKEN if self.may_be_cut else None
        return [text[:most] for text in self.texts]

    def may_outgrow(self, context: int) -> bool:
        """Return whether the texts alone could exceed the context, at one token a byte."""
        sizes = [len(each.encode() if isinstance(each, str) else each) for each in self.texts]
        size = sum(sizes) if self.param == "messages" else max(sizes, default=0)
        return size > context and not self.may_be_cut

    def check_lengths(self, context: int) -> None:
        """Refuse a text that is too long for the model, and so not worth screening."""
        if self.may_be_cut:
            return
        is_list = len(self.texts) > 1 and self.param != "messages"
        for index, text in enumerate(self.texts):
            param = f"{self.param}[{index}]" if is_list else self.param
            check_characters(len(text), context, param)


def user_input(request: Request) -> UserInput | None:
    """Return what the pre-filter reads, or None if the request runs no language model.

    A new kind of request fails the type check until it is listed here.
    """
    match request:
        case ChatRequest():
            turn = last_user_turn(request.messages)
            return UserInput([m.content for m in turn], [m.index for m in turn], "messages")
        case TextRequest():
            suffixes = [request.suffix] if request.suffix else []
            indexes = [*range(len(request.prompts)), *(None for _ in suffixes)]
            return UserInput([*request.prompts, *suffixes], indexes, "prompt")
        case EmbedRequest():
            return UserInput(request.inputs, range(len(request.inputs)), "input", request.truncates)
        case RerankRequest():  # the documents are the operator's, and one ad must not stop a search
            return UserInput([request.query], [0], "query", request.truncates)
        case TokenizeRequest() | DetokenizeRequest() | ClassifyRequest() | TeachRequest():
            return None
        case _:
            assert_never(request)


def speakers(request: ChatRequest) -> list[str]:
    """Return the names on user messages, newest first, up to the number that is screened."""
    names = (each.name for each in reversed(request.messages) if each.role == "user")
    return list(dict.fromkeys(filter(None, names)))[:MAX_TEXTS]


def last_user_turn(messages: list[Message]) -> list[Message]:
    """Return the last user messages that say something, back to the answer before them.

    Whatever follows them, and an answer that says nothing, must not hide them.
    """
    turn: list[Message] = []
    said = False
    for message in reversed(messages):
        if message.role == "user":
            turn.append(message)
            said = said or not is_blank(message.content) or bool(message.images)
        elif said and message.role == "assistant" and _is_answer(message):
            break
    return turn[::-1]


def _is_answer(message: Message) -> bool:
    return bool(message.tool_calls) or not is_blank(message.content)
