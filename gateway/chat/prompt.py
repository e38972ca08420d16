"""Messages to prompt tokens. Only the template can write a marker; a caller's text stays text."""

from typing import Any

from gateway.chat.length import check_characters, too_long
from gateway.chat.template import ChatTemplate
from gateway.chat.vocabulary import Vocabulary
from gateway.errors import GatewayError
from gateway.generation import ChatRequest, Message

# Put inside each marker that a caller typed. The prompt is cut there before it is tokenized, so
# the tokenizer never sees that marker whole. No valid text holds a lone surrogate.
CUT = "\udfff"


class PromptBuilder:
    def __init__(self, template: ChatTemplate, vocabulary: Vocabulary, context: int) -> None:
        self._template = template
        self._vocabulary = vocabulary
        self._context = context
        self._all_markers = vocabulary.control_markers + vocabulary.text_markers

    def build(self, request: ChatRequest) -> list[int]:
        """The prompt's tokens, which leave room in the context for at least one more."""
        check_characters(sum(len(message.content) for message in request.messages), self._context)
        text = self._template.render(
            [self._template_message(message) for message in request.messages],
            self._as_text(request.template_arguments, self._all_markers),
        )
        check_characters(len(text), self._context)
        tokens = [
            token
            for index, part in enumerate(text.split(CUT))
            for token in self._vocabulary.encode(part, continuing=index > 0)
        ]
        if len(tokens) >= self._context:
            raise too_long(
                f"{len(tokens)} tokens, which leaves no room for an answer", self._context
            )
        if not tokens:
            raise GatewayError("These messages give an empty prompt.", param="messages")
        return tokens

    def _template_message(self, message: Message) -> dict[str, Any]:
        # Templates look for the <think> that the model itself wrote in its earlier turns.
        own_words = message.role == "assistant"
        markers = self._vocabulary.control_markers if own_words else self._all_markers
        fields = {"role": message.role, "content": self._as_text(message.content, markers)}
        if message.name is not None:
            fields["name"] = self._as_text(message.name, self._all_markers)
        return fields

    def _as_text(self, value: Any, markers: list[str]) -> Any:
        match value:
            case str():
                value = self._vocabulary.normalise(value)
                for marker in markers:
                    while marker in value:
                        value = value.replace(marker, marker[0] + CUT + marker[1:])
                return value
            case list():
                return [self._as_text(item, markers) for item in value]
            case dict():
                return {
                    self._as_text(key, markers): self._as_text(item, markers)
                    for key, item in value.items()
                }
        return value
