"""Finds a template's family: the one whose parser reads back what the template wrote."""

import json
import re
from dataclasses import replace
from os.path import commonprefix
from typing import Any, Protocol

from gateway.chat.families.family import Family, Messages
from gateway.chat.families.gemma4 import GEMMA4
from gateway.chat.families.generic import GENERIC
from gateway.chat.families.glm import GLM
from gateway.chat.families.gpt_oss import GPT_OSS
from gateway.chat.families.llama3 import LLAMA3
from gateway.chat.families.mistral import MISTRAL, MISTRAL_LIST
from gateway.chat.families.qwen import QWEN
from gateway.chat.families.qwen_xml import QWEN_XML
from gateway.chat.output.answer import Answer
from gateway.chat.output.shape import THINK_TAGS, AnswerShape, Thinking, ThinkTags
from gateway.chat.prompt.quoting import as_typed
from gateway.chat.prompt.samples import ARGUMENTS, THOUGHT, TOOL, TOOLS, conversation, text_at

FAMILIES = [QWEN, QWEN_XML, GLM, LLAMA3, MISTRAL, MISTRAL_LIST, GPT_OSS, GEMMA4]
_PAIR_OF_TAGS = re.compile(rf"(([<\[])([^\s<>\[\]]+[>\]]))(\s*){THOUGHT}(\s*)(\2/\3)(\s*)")


class Render(Protocol):
    def __call__(self, messages: Messages, tools: Any = None, **arguments: Any) -> str:
        """Return the prompt, or "" if the template refuses."""


def recognised(render: Render) -> Family:
    shows_tools = TOOL.name in render(conversation("user"), TOOLS)
    known = (family for family in FAMILIES if shows_tools and _reads_call(family, render))
    return _with_its_tags(next(known, GENERIC), render)


def _reads_call(family: Family, render: Render) -> bool:
    plain, called = (
        render(family.history(conversation(roles)), TOOLS)
        for roles in ("user assistant", "user call tool")
    )
    if text_at(1) not in plain or text_at(2) not in called:
        return False
    # The model's own part begins where a call differs from text, but not in the middle of a tag.
    shared = commonprefix([plain[: plain.index(text_at(1))], called])  # noqa: RUF071
    start = len(re.sub(r"[<\[][^\s<>\[\]]*\Z", "", shared))
    answer = Answer(_shape(family), [])
    for character in as_typed(called[start : called.index(text_at(2))]):
        answer.push(character.encode())
        if answer.calls == 0 and answer.take().text.strip():
            return False
    try:
        calls = [(call.name, json.loads(call.arguments)) for call in answer.take().calls]
    except ValueError:
        return False
    return calls == [(TOOL.name, ARGUMENTS)]


def _with_its_tags(family: Family, render: Render) -> Family:
    """Return the family with the template's own think tags, where those differ from its usual."""
    for roles in ("user assistant", "user call tool"):
        prompt = render(family.history(conversation(roles, thinking=True)), enable_thinking=True)
        if family.tags and _reads_thought(family, prompt):
            break
        if found := _PAIR_OF_TAGS.search(prompt):
            start, _, _, inner, before, end, after = found.groups()
            return replace(family, tags=ThinkTags(start, end, start + inner, before + end + after))
    return family


def _reads_thought(family: Family, prompt: str) -> bool:
    shape = _shape(family)
    start = prompt.rfind(shape.tags.start, 0, max(prompt.find(THOUGHT), 0))
    if start < 0:
        return False
    answer = Answer(shape, [])
    answer.push(as_typed(prompt[start:]).encode())
    return answer.take().reasoning == THOUGHT


def _shape(family: Family) -> AnswerShape:
    return AnswerShape(
        Thinking.POSSIBLE,
        tools=family.tool_format([TOOL]),
        tags=family.tags or THINK_TAGS,
        framing=family.framing,
    )
