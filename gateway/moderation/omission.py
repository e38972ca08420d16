"""Leaves out of a prompt what the model must not read, and names each omission."""

from collections import defaultdict
from collections.abc import Collection
from itertools import compress

from msgspec.structs import replace

from gateway.neutral.requests import ChatRequest, Message, TextPart
from gateway.neutral.utterances import Utterance

NOTE = "[A message is left out here.]"


def without_names(request: ChatRequest, names: set[str]) -> ChatRequest:
    paths = [f"{each.param}.name" for each in request.messages if each.name in names]
    messages = [replace(m, name=None) if m.name in names else m for m in request.messages]
    return replace(request, messages=messages, ignored=[*request.ignored, *paths])


def without_refused_turns(request: ChatRequest, replies: Collection[str]) -> ChatRequest:
    """Drop each earlier turn that got one of `replies`. A framework keeps it like any other."""
    kept: list[Message] = []
    dropped: list[Message] = []
    for message in request.messages[:-1]:
        is_reply = message.role == "assistant" and message.content.strip() in replies
        if is_reply and not message.tool_calls and kept and kept[-1].role == "user":
            while kept and kept[-1].role == "user":
                dropped.append(kept.pop())
            dropped.append(message)
        else:
            kept.append(message)
    if not dropped:
        return request
    ignored = [*request.ignored, *(message.param for message in dropped)]
    return replace(request, messages=[*kept, request.messages[-1]], ignored=ignored)


def without_utterances(request: ChatRequest, left_out: list[Utterance]) -> ChatRequest:
    of_message: dict[int, list[Utterance]] = defaultdict(list)
    for utterance in left_out:
        of_message[id(utterance.message)].append(utterance)
    ignored, messages = [*request.ignored, *(each.param for each in left_out)], []
    for message in request.messages:
        if cuts := of_message.get(id(message)):
            message, image_params = _cut(message, cuts)
            ignored += image_params
        messages.append(message)
    return replace(request, messages=messages, ignored=ignored)


def _cut(message: Message, cuts: list[Utterance]) -> tuple[Message, list[str]]:
    """Cut out these stretches, and the images that follow them. Return the images' paths too."""
    content, images = message.content, message.images
    stays = bytearray(b"\1") * len(content)
    for cut in cuts:
        is_whole_line = content[cut.start - 1 : cut.start] in ("", "\n")
        end = cut.end + (is_whole_line and content.startswith("\n", cut.end))
        stays[cut.start : end] = bytes(end - cut.start)
    ends = {cut.end for cut in cuts if cut.author is not None}
    kept = [replace(i, offset=stays.count(1, 0, i.offset)) for i in images if i.offset not in ends]
    text = "".join(compress(content, stays))
    parts, start, position = [], 0, 0
    for part in message.parts:
        start += stays.count(1, position, part.start)
        if length := stays.count(1, part.start, part.end):
            parts.append(TextPart(part.index, start, start + length))
        position = part.start
    if not (text.strip() or kept):
        text, parts = NOTE, []
    dropped = [image.param for image in images if image.offset in ends]
    return replace(message, content=text, images=kept, parts=parts), dropped
