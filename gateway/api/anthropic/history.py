"""Converts Anthropic's system prompt and messages to neutral messages."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from gateway.api.anthropic.blocks import (
    Block,
    Content,
    DocumentBlock,
    Given,
    ImageBlock,
    SearchResultBlock,
    TextBlock,
    ThinkingBlock,
    ToolReferenceBlock,
    ToolResultBlock,
    ToolUseBlock,
)
from gateway.api.core.content import MAX_MESSAGES, join_parts
from gateway.api.core.parts import HistoryPart, unread_paths
from gateway.api.core.tools import results_in_call_order
from gateway.errors import GatewayError, invalid, missing, required, unsupported
from gateway.neutral.requests import Image, Message, Tool, ToolCall

# Claude Code's stamp differs in each request, so no prefix after it would be found in the cache.
BILLING_HEADER = re.compile(
    r"x-anthropic-billing-header:(?: ?[\w-]{1,64}=[^;\s]{0,256};?){0,32}+\n?"
)
# What only Anthropic's servers write or can read, in a conversation that began there.
SERVER_BLOCK = re.compile(r"redacted_thinking|\w+_tool_(use|result)")

ASSISTANT_BLOCKS = ("tool_use", "thinking")

Placed = tuple[str, Block]
"""A block's field path, and the block."""


class InputMessage(HistoryPart):
    role: Literal["user", "assistant", "system"]
    content: Content | None = None
    clear_at: Literal["next_user_message", "never"] = "never"
    output_config: Given = False


class HistoryReader:
    def __init__(self, ignored: list[str], deferred: dict[str, Tool]) -> None:
        """The path of everything that the reader leaves out is appended to `ignored`."""
        self._ignored, self._deferred = ignored, deferred
        self.loaded_tools: set[str] = set()

    def read(self, system: list[Block], messages: list[InputMessage]) -> list[Message]:
        self._ignored += [*unread_paths(system, "system"), *unread_paths(messages, "messages")]
        history = self._system(_placed(system, "system"), "system")
        last_user = max((i for i, each in enumerate(messages) if each.role == "user"), default=0)
        for role, run in groupby(enumerate(messages), lambda pair: pair[1].role):
            answer: list[Placed] = []  # an assistant's messages in a row are one turn
            for index, message in run:
                param = f"messages[{index}]"
                if message.content is None and not message.output_config:
                    raise missing(f"{param}.content")
                if message.output_config:
                    self._ignored.append(f"{param}.output_config")
                blocks = _placed(message.content or [], f"{param}.content")
                if role == "assistant":
                    answer += blocks
                elif role == "user":
                    history += self._user(blocks, param, index)
                elif message.clear_at == "never" or index > last_user:
                    history += self._system(blocks, param)
            if answer:
                history.append(self._assistant(answer, param, index))
        if len(history) > MAX_MESSAGES:
            cause = f"With each tool result as one, there are over the limit of {MAX_MESSAGES:,}"
            raise invalid("messages", cause)
        return results_in_call_order(history)

    def _system(self, blocks: list[Placed], param: str) -> list[Message]:
        texts = (_without_billing(_text(block, place)) for place, block in blocks)
        text = join_parts(filter(None, texts)).text
        return [Message("system", text, param=param)] if text else []

    def _user(self, blocks: list[Placed], param: str, index: int) -> list[Message]:
        """Split a user message. Tool results come first, since they must follow their calls."""
        messages, said = [], []
        for place, block in blocks:
            if isinstance(block, ToolResultBlock):
                messages.append(self._result(block, place, index))
            else:
                said.append((place, block))
        if said or not messages:
            text, images, parts = join_parts(self._parts(said))
            messages.append(
                Message("user", text, images=images, parts=parts, param=param, index=index)
            )
        return messages

    def _result(self, block: ToolResultBlock, param: str, index: int) -> Message:
        parts = list(self._parts(_placed(block.content, f"{param}.content")))
        if block.is_error or block.status == "failed":  # no template has a place for the flag
            parts.insert(0, "Error:")
        text, images, _ = join_parts(parts)
        call = block.tool_use_id
        return Message("tool", text, tool_call_id=call, images=images, param=param, index=index)

    def _assistant(self, blocks: list[Placed], param: str, index: int) -> Message:
        thoughts, calls, texts, thought_param = [], [], [], ""
        for place, block in blocks:
            match block:
                case ThinkingBlock():
                    thoughts.append(block.thinking)
                    thought_param = thought_param or place
                case ToolUseBlock():
                    calls.append(ToolCall(block.id, block.name, block.input))
                case _ if SERVER_BLOCK.fullmatch(block.type):
                    self._ignored.append(place)
                case _:
                    texts.append(_text(block, place))
        text, reasoning = join_parts(texts).text, join_parts(thoughts).text or None
        return Message(
            "assistant",
            text,
            reasoning=reasoning,
            tool_calls=calls,
            param=param,
            index=index,
            reasoning_param=thought_param,
        )

    def _parts(self, blocks: Iterable[Placed]) -> Iterator[str | Image]:
        for place, block in blocks:
            if isinstance(block, DocumentBlock | SearchResultBlock) and block.citations.enabled:
                self._ignored.append(f"{place}.citations")
            match block:
                case ImageBlock():
                    yield _image(block, place)
                case DocumentBlock():
                    yield from filter(None, [block.title, block.context])
                    yield from self._document(block, f"{place}.source")
                case SearchResultBlock():
                    yield from filter(None, [block.title, block.source])
                    yield from self._parts(_placed(block.content, f"{place}.content"))
                case ToolReferenceBlock():
                    yield self._loaded(block.tool_name)
                case TextBlock():
                    yield block.text
                case _ if block.type in ASSISTANT_BLOCKS:
                    raise _misplaced(block, place)
                case _:
                    yield Image(0, param=place, error=_misplaced(block, place))

    def _loaded(self, name: str) -> str:
        """Describe a deferred tool where it is loaded, so that the prompt before it stays."""
        if not (tool := self._deferred.get(name)):
            return name
        self.loaded_tools.add(name)
        described = {"name": name, "description": tool.description, "parameters": tool.parameters}
        return f"You can now call this tool:\n{json.dumps(described, ensure_ascii=False)}"

    def _document(self, block: DocumentBlock, param: str) -> Iterable[str | Image]:
        source = block.source
        if source.type == "text":
            return [required(source.data, f"{param}.data")]
        if source.type != "content":
            error = unsupported(param, "A document that is not text, such as a PDF,")
            return [Image(0, param=param.removesuffix(".source"), error=error)]
        param = f"{param}.content"
        return self._parts(_placed(required(source.content, param), param))


def _placed(blocks: list[Block], param: str) -> list[Placed]:
    return [(f"{param}[{index}]", block) for index, block in enumerate(blocks)]


def _without_billing(text: str) -> str:
    header = BILLING_HEADER.match(text)
    return text[header.end() :] if header else text


def _text(block: Block, param: str) -> str:
    if not isinstance(block, TextBlock):
        raise _misplaced(block, param)
    return block.text


def _misplaced(block: Block, param: str) -> GatewayError:
    return unsupported(param, f"In this place, a block of type {block.type!r}")


def _image(block: ImageBlock, param: str) -> Image:
    source = block.source
    if block.transformations.oversized_image != "downsize":
        raise unsupported(f"{param}.transformations.oversized_image", "This value")
    if source.type == "base64":  # the file's own header says what kind it is
        url = "data:;base64," + required(source.data, f"{param}.source.data")
    elif source.type == "url":
        url = required(source.url, f"{param}.source.url")
    else:
        error = invalid(f"{param}.source.type", "It should be base64 or url")
        return Image(0, param=param, error=error)
    return Image(0, url=url, param=param)
