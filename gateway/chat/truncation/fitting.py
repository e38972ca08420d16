"""Drops a request's oldest turns until it fits. It measures them, and `cuts` decides."""

from collections.abc import Callable

from msgspec.structs import replace

from gateway.chat.length import TOO_LONG, after_truncation
from gateway.chat.prompt.builder import PromptBuilder
from gateway.chat.truncation.cuts import TokenSpace, TurnSize, choose_cut
from gateway.chat.truncation.turns import Turns
from gateway.errors import GatewayError
from gateway.neutral.requests import ChatRequest, Image, Message

ATTEMPTS = 3  # a template may write a turn in another way once the turns before it are gone
FRAME_TOKENS = 8  # a guess at what a template writes around a message
MOST_FRAME_CHARACTERS = 2**22  # of all that a template writes besides the messages' text


class Truncation:
    """Truncates one request. `image_tokens` must read no more than an image's header."""

    def __init__(
        self,
        request: ChatRequest,
        prompts: PromptBuilder,
        image_tokens: Callable[[Image], list[int]],
    ) -> None:
        self._request, self._prompts, self._context = request, prompts, prompts.context
        self._turns = Turns(request)
        self._image_tokens = {image: image_tokens(image) for image in request.images if image.data}

    def fitted(self) -> ChatRequest:
        turns, context, max_tokens = self._turns, self._context, self._request.max_tokens
        at_least = max(turns.past_character_limit(context), self._past_image_limits())
        was_cut = self._request.truncated_messages > 0
        if not (at_least or was_cut) and self._fits(
            self._request, TokenSpace(context, 0, max_tokens)
        ):
            return self._request

        least = turns.without(turns.last)
        with after_truncation():
            least_tokens = self._count(least)
        if not turns.last:
            return least
        sizes = self._sizes()
        space = TokenSpace(context, max(0, least_tokens - sizes[-1].tokens), max_tokens, was_cut)
        for _ in range(ATTEMPTS):
            cut = choose_cut(sizes, space, at_least)
            request = turns.without(cut)
            if cut == turns.last or self._fits(request, space):
                return request
            at_least = cut + 1
        return least

    def _past_image_limits(self) -> int:
        """Count the turns that must go because the server left one of their images unread."""
        for index, turn in reversed(list(enumerate(self._turns.messages))):
            if any(not image.data for image in _images(turn)):
                return index + 1
        return 0

    def _fits(self, request: ChatRequest, space: TokenSpace) -> bool:
        try:
            return self._count(request) + space.room <= self._context
        except GatewayError as error:
            if error.code != TOO_LONG:
                raise
            return False

    def _count(self, request: ChatRequest) -> int:
        images = [self._tokens_of(image) for image in request.images]
        return len(self._prompts.build(request, images).tokens)

    def _tokens_of(self, image: Image) -> list[int]:
        return self._image_tokens[image] if image.data else []

    def _sizes(self) -> list[TurnSize]:
        turns = self._turns
        return [
            TurnSize(
                text_tokens,
                characters,
                images=len(_images(turn)),
                image_tokens=sum(len(self._tokens_of(image)) for image in _images(turn)),
            )
            for turn, characters, text_tokens in zip(
                turns.messages, turns.characters, self._text_tokens(), strict=True
            )
        ]

    def _text_tokens(self) -> list[int]:
        """Count each turn's tokens as the template writes it, which may be without its reasoning.

        One render measures them all: a placeholder image marks where each turn begins.
        """
        turns = self._turns.messages
        marked = [Message("system", "")] if self._request.messages[0].role == "system" else []
        for first, *rest in turns:
            marked.append(replace(first, images=[Image(0)] if first.role == "user" else []))
            marked += [replace(message, images=[]) for message in rest]
        request = replace(self._request, messages=marked, tools=[])
        most = request.characters + MOST_FRAME_CHARACTERS
        counts = self._prompts.count_between_images(request, most)
        if turns[0][0].role == "user":
            counts = counts[1:]  # nothing of a turn comes before the first image
        if len(counts) == len(turns):
            return counts
        # The template leaves out messages, repeats them, or writes far too much.
        return [sum(map(self._estimate, turn)) for turn in turns]

    def _estimate(self, message: Message) -> int:
        texts = [message.content, *(str(call.arguments) for call in message.tool_calls)]
        return FRAME_TOKENS * len(texts) + self._prompts.count(" ".join(texts))


def _images(turn: list[Message]) -> list[Image]:
    return [image for message in turn for image in message.images]
