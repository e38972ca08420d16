"""An answer's deltas as output items, and as the events that build those up."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gateway.api.core.tools import is_whole
from gateway.api.openai.responses.history import item_id
from gateway.api.openai.wire.usage import TokenLogprob, token_logprobs
from gateway.neutral.events import Delta

StreamEvent = dict[str, Any]

# For each type of item: the prefix of its id, the name of its text's events, and its text's key.
KINDS = {
    "reasoning": ("rs", "reasoning_text", "text"),
    "message": ("msg", "output_text", "text"),
    "function_call": ("fc", "function_call_arguments", "arguments"),
    "custom_tool_call": ("ctc", "custom_tool_call_input", "input"),
}
CALLS = ("function_call", "custom_tool_call")


@dataclass
class _OpenItem:
    kind: str
    fields: dict[str, Any]
    place: dict[str, Any]
    """The ids and indexes that each of the item's events carries."""
    pieces: list[str] = field(default_factory=list)
    logprobs: list[TokenLogprob] = field(default_factory=list)

    def part(self) -> dict[str, Any]:
        part: dict[str, Any] = {"type": KINDS[self.kind][1], "text": "".join(self.pieces)}
        if self.kind == "message":
            part |= {"annotations": [], "logprobs": list(self.logprobs)}
        return part

    def summary(self) -> dict[str, Any]:
        """Return all the reasoning as a summary, for clients that show only summaries."""
        return {"type": "summary_text", "text": "".join(self.pieces)}

    def summary_event(self, name: str, **fields: Any) -> StreamEvent:
        place = {key: self.place[key] for key in ("item_id", "output_index")}
        return {"type": f"response.reasoning_summary_{name}", **place, "summary_index": 0, **fields}

    def item(self, status: str) -> dict[str, Any]:
        item = {"id": self.place["item_id"], "type": self.kind, "status": status, **self.fields}
        if self.kind in CALLS:
            return item | {KINDS[self.kind][2]: "".join(self.pieces)}
        if self.kind == "reasoning":
            item["summary"] = [] if status == "in_progress" else [self.summary()]
        return item | {"content": [] if status == "in_progress" else [self.part()]}


class Output:
    def __init__(self, response_id: str, functions: dict[str, dict[str, str]]) -> None:
        self.items: list[dict[str, Any]] = []
        self._response_id, self._functions = response_id, functions
        self._open: _OpenItem | None = None

    def add(self, delta: Delta) -> Iterator[StreamEvent]:
        if delta.reasoning:
            yield from self._write("reasoning", delta.reasoning, [])
        if delta.text:
            yield from self._write("message", delta.text, token_logprobs(delta.logprobs))
        for call in delta.calls:
            kind = "custom_tool_call" if call.is_custom else "function_call"
            if call.name:
                names = self._functions[call.name]
                yield from self._begin(kind, {"call_id": call.id, **names})
            if call.arguments:
                yield from self._write(kind, call.arguments, [])
        if delta.finish_reason == "stop" and (not self._open or self._open.kind == "reasoning"):
            yield from self._write("message", "", [])
        if delta.finish_reason:
            yield from self._end("incomplete" if delta.finish_reason == "length" else "completed")

    def _write(self, kind: str, text: str, logprobs: list[TokenLogprob]) -> Iterator[StreamEvent]:
        if not self._open or self._open.kind != kind:
            yield from self._begin(kind, {"role": "assistant"} if kind == "message" else {})
        assert self._open
        self._open.pieces.append(text)
        self._open.logprobs += logprobs
        event = {"type": f"response.{KINDS[kind][1]}.delta", **self._open.place, "delta": text}
        yield event | ({"logprobs": logprobs} if kind == "message" else {})
        if kind == "reasoning":
            yield self._open.summary_event("text.delta", delta=text)

    def _begin(self, kind: str, fields: dict[str, Any]) -> Iterator[StreamEvent]:
        yield from self._end("completed")
        index = len(self.items)
        place = {
            "item_id": item_id(KINDS[kind][0], self._response_id, index),
            "output_index": index,
        }
        opened = self._open = _OpenItem(kind, fields, place)
        item = opened.item("in_progress")
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        if kind not in CALLS:
            place["content_index"] = 0
            yield {"type": "response.content_part.added", **place, "part": opened.part()}
        if kind == "reasoning":
            yield opened.summary_event("part.added", part=opened.summary())

    def _end(self, status: str) -> Iterator[StreamEvent]:
        if not (opened := self._open):
            return
        _, name, key = KINDS[opened.kind]
        done = {"type": f"response.{name}.done", **opened.place, key: "".join(opened.pieces)}
        if opened.kind == "function_call":
            yield done | {"name": opened.fields["name"]}
            status = status if is_whole(done[key]) else "incomplete"
        elif opened.kind == "custom_tool_call":
            yield done
        else:
            yield done | ({"logprobs": opened.logprobs} if opened.kind == "message" else {})
            yield {"type": "response.content_part.done", **opened.place, "part": opened.part()}
        if opened.kind == "reasoning":
            yield opened.summary_event("text.done", text=done[key])
            yield opened.summary_event("part.done", part=opened.summary())
        item, index, self._open = opened.item(status), len(self.items), None
        self.items.append(item)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
