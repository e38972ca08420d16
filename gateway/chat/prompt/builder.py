"""A chat request to its prompt's tokens, and the shape of its answer."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from msgspec.structs import replace

from gateway.chat.length import check_characters, counted_tokens, token_count, too_long
from gateway.chat.output.shape import AnswerShape
from gateway.chat.prompt.boundaries import BoundaryFinder, with_marks
from gateway.chat.prompt.dialect import Dialect
from gateway.chat.prompt.history import History
from gateway.chat.prompt.omissions import left_out
from gateway.chat.prompt.opening import Opening, final_message
from gateway.chat.prompt.quoting import CUT, IMAGE, Quote, Quoter, quoted_prompt
from gateway.chat.prompt.template import ChatTemplate
from gateway.chat.vocabulary import Vocabulary
from gateway.errors import GatewayError
from gateway.neutral.boundaries import Boundaries
from gateway.neutral.requests import ChatRequest


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    shape: AnswerShape
    ignored: tuple[str, ...] = ()
    """The request's hints that this model cannot follow, as field paths."""
    boundaries: Boundaries = field(default_factory=Boundaries)


class PromptBuilder:
    def __init__(self, template: ChatTemplate, vocabulary: Vocabulary, context: int) -> None:
        self.dialect = Dialect.of(template)
        self.context = context
        self._template = template
        self._vocabulary = vocabulary
        self._quoter = Quoter(vocabulary, self.dialect.family.markers)
        self._boundaries = BoundaryFinder(vocabulary)

    def build(self, request: ChatRequest, images: list[list[int]] | None = None) -> Prompt:
        """Build a prompt that leaves room for an answer. `images` has each image's tokens."""
        prompt = self.render(request, images or [], limit=counted_tokens(self.context))
        if len(prompt.tokens) >= self.context:
            size = token_count(len(prompt.tokens), self.context)
            raise too_long(f"{size}, which leaves no room for an answer", self.context)
        if not prompt.tokens:
            raise GatewayError("These messages give an empty prompt.", param="messages")
        if not request.end_user:
            return prompt
        boundaries = self._find_boundaries(request, prompt.tokens, images or [])
        return Prompt(prompt.tokens, prompt.shape, prompt.ignored, boundaries)

    def render(
        self, request: ChatRequest, images: list[list[int]], limit: int = sys.maxsize
    ) -> Prompt:
        """Render and tokenize the request, stopping soon after `limit` tokens."""
        check_characters(request.characters, self.context)
        check_characters(len(str(request.template_arguments)), self.context, "chat_template_kwargs")
        final = final_message(request, self.dialect)
        before = replace(request, messages=request.messages[:-1]) if final else request

        def prepare(quote: Quote) -> Callable[[], str]:
            render = self._renderer(before, quote)
            return lambda: self._checked(render())

        opening = Opening(request, self.dialect, quoted_prompt(self._quoter, prepare))
        if final:
            text = History(self.dialect, self._quoter.quote).text(final)
            opening.carry_on(self._quoter.quote(final.reasoning or "", False), text)
        shape = opening.finish()
        if opening.prompt.count(IMAGE) != len(images):
            raise GatewayError("This model's chat template dropped an image.", param="messages")
        normalise = self._vocabulary.normalise
        omitted = left_out(request.messages, opening.prompt, self.dialect, normalise)
        ignored = (*request.ignored, *opening.ignored, *omitted)
        return Prompt(self._tokens(opening.prompt, images, limit), shape, ignored)

    def count_between_images(self, request: ChatRequest, most_characters: int) -> list[int]:
        """Count the tokens before, between and after the images, or return [] if too long."""
        text = self._renderer(request, self._quoter.quote)()
        if len(text) > most_characters:
            return []
        return [self.count(between) for between in text.split(IMAGE)]

    def count(self, text: str) -> int:
        """Count the text's tokens, stopping soon after they exceed the context."""
        return len(self._tokens(text, [], self.context))

    def _find_boundaries(
        self, request: ChatRequest, tokens: list[int], images: list[list[int]]
    ) -> Boundaries:
        messages = with_marks(request.messages)
        before = messages[:-1] if request.continue_final_message else messages
        marked = self._renderer(replace(request, messages=before), self._quoter.quote)()
        opening = takewhile(lambda message: message.role == "system", request.messages)
        system = self._vocabulary.normalise("".join(message.content for message in opening)[-64:])
        return self._boundaries.find(marked, system, tokens, images)

    def _renderer(self, request: ChatRequest, quote: Quote) -> Callable[[], str]:
        # A model that is shown tools and then kept from them writes half a call.
        offered = request.tools if request.tool_choice != "none" else []
        offered = [tool for tool in offered if not tool.is_deferred]
        history = History(self.dialect, quote)
        messages, tools = history.conversation(request.messages, offered)
        variables = self.dialect.thinking_arguments(request.reasoning_effort)
        variables |= history.arguments(request.template_arguments)
        return lambda: self._template.render(messages, variables, tools)

    def _checked(self, text: str) -> str:
        check_characters(len(text) - text.count(CUT), self.context)
        return text

    def _tokens(self, text: str, images: list[list[int]], limit: int) -> list[int]:
        tokens: list[int] = []
        for between, image in zip(text.split(IMAGE), [*images, []], strict=True):
            for index, part in enumerate(between.split(CUT)):
                room = limit - len(tokens)
                tokens += self._vocabulary.encode(part, continuing=index > 0, limit=room)
                if len(tokens) > limit:
                    return tokens
            tokens += image
        return tokens
