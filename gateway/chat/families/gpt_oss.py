"""gpt-oss, in OpenAI's harmony format: messages in the channels analysis, commentary and final.

`<|end|>` ends a message, and the answer goes on. `<|return|>` and `<|call|>` are its end tokens.
"""

import re
from typing import Any

from gateway.chat.families.family import Family, Messages, one_call_a_turn
from gateway.chat.output.lark import Check, literal, text_without
from gateway.chat.output.reader import Emit, Reader, Reading
from gateway.chat.output.shape import AnswerShape, MessageHeader, Thinking, ThinkTags
from gateway.chat.tools.format import ToolFormat
from gateway.chat.tools.json_arguments import call_rules, read_arguments
from gateway.neutral.requests import Tool

START, CHANNEL, CONSTRAIN = "<|start|>", "<|channel|>", "<|constrain|>"
MESSAGE, END = "<|message|>", "<|end|>"
NEXT = f"{START}assistant"
ANALYSIS, PREAMBLE, FINAL = (
    f"{CHANNEL}{channel}{MESSAGE}" for channel in ("analysis", "commentary", "final")
)
RECIPIENT = " to=functions."


class Harmony:
    text_header, end = FINAL, END

    def read_header(self, reader: Reader) -> Reading[MessageHeader | None]:
        if not (yield from reader.sees([START, CHANNEL, " to="])):
            return MessageHeader() if reader.unread else None
        if (header := (yield from reader.text_until(MESSAGE))) is None:
            return None
        recipient = re.search(rf"{re.escape(RECIPIENT)}([^\s<]+)", header)
        return MessageHeader(f"{CHANNEL}analysis" in header, recipient[1] if recipient else None)

    def rules(self, shape: AnswerShape) -> list[str]:
        rules = [f"body[lazy]: TEXT {literal(END)}", f"LAST_BODY: {text_without(END)}"]
        text = "value" if shape.answer_format else "LAST_BODY"
        if shape.in_text:
            return [f"start: {text}", *rules]
        headers = [FINAL, f"{CHANNEL}final {CONSTRAIN}json{MESSAGE}"][: 1 if shape.is_free else 2]
        answers = [] if shape.call_required else [f"{literal(each)} {text}" for each in headers]
        if shape.tools:
            answers.append("call")
        answer = f"({' | '.join(answers)})"
        if shape.tools and shape.is_free:
            answer = f"({literal(PREAMBLE)} body {literal(NEXT)})* {answer}"
        thought = {
            Thinking.POSSIBLE: f"({literal(ANALYSIS)} body {literal(NEXT)})?",
            Thinking.OPEN: f"body {literal(NEXT)}",
        }
        return [f"start: {thought.get(shape.thinking, '')} {answer}", *rules]


class HarmonyFormat(ToolFormat):
    """A call is a message of its own, and the last. Its header has the name."""

    opener = RECIPIENT

    def read_call(self, reader: Reader, begin: Emit, arguments: Emit) -> Reading[bool]:
        return read_arguments(reader, arguments)

    def rules(self, rule: str, tool: Tool, check: Check) -> str:
        recipient = literal(RECIPIENT + tool.name)
        channel = f'{literal(CHANNEL)} ("commentary" | "analysis")'
        kind = f'(" "? {literal(CONSTRAIN)} "json" | " json")?'
        header = f"({recipient} {channel} | {channel} {recipient}) {kind} {literal(MESSAGE)}"
        return f"{call_rules(rule, tool, check, rule.upper())}\n{rule.upper()}: {header}"


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """Merge a call's reasoning and text, since the template has room for only one of them."""
    if "tool_calls" not in message:
        return message
    texts = filter(None, [message.get("reasoning_content"), message["content"]])
    return message | {"content": "", "thinking": "\n\n".join(texts)}


def _history(messages: Messages) -> Messages:
    return list(map(_message, one_call_a_turn(messages)))


GPT_OSS = Family(
    "gpt-oss",
    HarmonyFormat,
    ThinkTags(ANALYSIS, END, ANALYSIS, END + NEXT),
    markers=(START, CHANNEL, CONSTRAIN, MESSAGE, END),
    history=_history,
    framing=Harmony(),
    efforts=("low", "medium", "high"),
)
