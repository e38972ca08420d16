"""Loads the stored items that a request points to: earlier responses, and references.

They count towards the limits of its body, as if it had held them.
"""

import asyncio
import math
import re
import time
from dataclasses import dataclass, replace

import msgspec

from gateway.api.core.tools import is_whole
from gateway.api.core.transport.intake import Intake
from gateway.api.core.transport.offload import offload
from gateway.api.openai.responses.items import MAX_ITEMS, Item, PlacedItem, to_messages
from gateway.chat.truncation.turns import MOST_LASTING_NOTES
from gateway.errors import GatewayError, invalid
from gateway.storage import ids
from gateway.storage.records import Document, Link, Records

ID_PREFIX = "resp_"
PREVIOUS = "previous_response_id"
LEAST_MESSAGE_TOKENS = 3  # with what a template writes around it
MOST_INSTRUCTED = 1 + MOST_LASTING_NOTES
ITEM_COST = 1000  # measured in bytes of plain text


def item_id(prefix: str, response_id: str, index: int) -> str:
    """Build an item's id. It includes the response's id, so a reference needs no lookup table."""
    return f"{prefix}_{response_id.removeprefix(ID_PREFIX)}_{index}"


@dataclass(frozen=True)
class Chain:
    """The earlier responses, as far as a request needs them."""

    items: list[PlacedItem]
    link: Link
    """The link to store with the new response."""
    truncated_messages: int = 0
    """How many older messages were not read."""
    has_expired_part: bool = False


@dataclass(frozen=True)
class _Response:
    id: str
    previous_id: str | None
    items: list[PlacedItem]
    """The response's input items, then its output items."""
    messages: int
    link: Link | None
    expires: float
    model: str
    truncated_messages: int

    @property
    def instructions(self) -> list[PlacedItem]:
        return [each for each in self.items if each.item.role in ("system", "developer")]

    def next_link(self, own: Link) -> Link:
        """Return the link of the next response, given this response's link."""
        instructed = [*own.with_instructions, *([self.id] if self.instructions else [])]
        expires = min(math.inf if own.expires is None else own.expires, self.expires)
        return Link(
            own.first_id,
            own.earlier_messages + self.messages,
            instructed[: MOST_INSTRUCTED + 1],
            None if math.isinf(expires) else expires,
        )


class History:
    """Reads stored conversations. Each response stores only its own items, none of the earlier."""

    def __init__(self, records: Records, intake: Intake) -> None:
        self._records, self._intake = records, intake

    async def chain(self, previous_id: str, model: str, context: int | None) -> Chain:
        """Read the earlier responses. With a `context`, read only what truncation could keep.

        That is the responses since the last cut, and the system messages of those before.
        """
        newest = await self._read(previous_id)
        link = newest.next_link(newest.link) if newest.link else await self._link_after_old(newest)
        start = -1
        if context:
            last_cut = newest.truncated_messages if newest.model == model else 0
            start = max(last_cut, _past_any_context(link.earlier_messages, context))
        responses, unread = [newest], link.earlier_messages - newest.messages
        count, expired = len(newest.items), False
        while unread > start and (older_id := responses[-1].previous_id):
            if not (older := await self._read_unless_expired(older_id, link)):
                expired = True
                break
            responses.append(older)
            unread, count = unread - older.messages, count + len(older.items)
            if count > MAX_ITEMS and not context:
                raise _too_long(PREVIOUS, f"{MAX_ITEMS:,} items")
        items: list[PlacedItem] = []
        for response_id in _lasting_instructions(link, {each.id for each in responses}):
            older = await self._read_unless_expired(response_id, link)
            items += older.instructions if older else []
            expired |= not older
        items += [item for each in reversed(responses) for item in each.items]
        return Chain(items, link, truncated_messages=unread, has_expired_part=expired)

    async def own_items(self, items: list[Item]) -> list[PlacedItem]:
        outputs: dict[str, dict[str | None, Item]] = {}
        used: set[str | None] = set()
        resolved = []
        for index, item in enumerate(items):
            param = f"input[{index}]"
            if item.kind == "item_reference":
                found = re.fullmatch(rf"[a-z]+_({ids.PATTERN})_\d+", item.id or "")
                if found and found[1] not in outputs:
                    answer = await self._records.answer(ID_PREFIX + found[1], param)
                    output = _output_as_input(answer)
                    outputs[found[1]] = {each.id: each for each in await self._admit(output, param)}
                if not found or item.id not in outputs[found[1]]:
                    message = f"No stored item has the id {item.id!r}."
                    raise GatewayError(message, 404, param, "not_found")
                item = outputs[found[1]][item.id]
                if item.id in used:
                    await self._count(item.model_dump_json(exclude_defaults=True).encode(), param)
                    await asyncio.sleep(0)  # thousands of light ones add up
                used.add(item.id)
            resolved.append(PlacedItem(item, param, index))
        return resolved

    async def _read(self, response_id: str, *, counted: bool = True) -> _Response:
        record = await self._records.read(response_id, PREVIOUS)
        answer, items = record.answer, []
        for text in (record.inputs, _output_as_input(answer)):
            items += await self._admit(text, PREVIOUS) if counted else await self._parse(text)
        placed = [PlacedItem(item, PREVIOUS) for item in items]
        cost = len(record.inputs) + ITEM_COST * len(items)
        messages = await offload(self._intake.owner, cost, lambda: to_messages(placed))
        return _Response(
            id=response_id,
            previous_id=answer[PREVIOUS],
            items=placed,
            messages=sum(message.role != "system" for message in messages),
            link=record.link,
            expires=record.expires,
            model=answer["model"],
            truncated_messages=answer["meta"].get("truncated_messages", 0),
        )

    async def _read_unless_expired(self, response_id: str, link: Link) -> _Response | None:
        """Read a response, or return None if it expired while its chain was in use.

        A deleted response is still a 404.
        """
        try:
            return await self._read(response_id)
        except GatewayError as error:
            if error.status == 404 and link.expires is not None and link.expires <= time.time():
                return None
            raise

    async def _link_after_old(self, newest: _Response) -> Link:
        """Compute the link after a format 1 response, which stored none, by reading its chain.

        The inputs are not kept in memory, so the limits on a body do not apply.
        """
        responses = [newest]
        while older_id := responses[-1].previous_id:
            older = await self._read(older_id, counted=False)
            responses.append(replace(older, items=older.instructions[:1]))
        link = Link(responses[-1].id)
        for response in reversed(responses):
            link = response.next_link(link)
        return link

    async def _parse(self, text: bytes) -> list[Item]:
        return await offload(self._intake.owner, len(text), lambda: _items(text))

    async def _admit(self, text: bytes, param: str) -> list[Item]:
        before = self._intake.census.cost
        await self._count(text, param)
        cost = self._intake.census.cost - before
        return await offload(self._intake.owner, cost, lambda: _items(text))

    async def _count(self, text: bytes, param: str) -> None:
        if limit := await self._intake.include(text):
            raise _too_long(param, limit)


def _lasting_instructions(link: Link, read: set[str]) -> list[str]:
    """Return the unread responses whose system messages stay, by the rule of `Turns`."""
    ids = link.with_instructions
    if len(ids) > MOST_INSTRUCTED:
        ids = [each for each in ids if each == link.first_id]
    return [each for each in ids if each not in read]


def _past_any_context(messages: int, context: int) -> int:
    """Return how many of the oldest messages cannot fit, however short they are.

    The count rises in large steps, since each rise changes the prompt's beginning.
    """
    most = min(context // LEAST_MESSAGE_TOKENS, MAX_ITEMS // 2)
    step = max(most // 4, 1)
    return max(messages - most, 0) // step * step


def _output_as_input(answer: Document) -> bytes:
    return msgspec.json.encode([_as_input(item) for item in answer["output"]])


def _as_input(item: Document) -> Document:
    """Turn an output item into input: drop its logprobs, and mark a cut-off call incomplete."""
    if item["type"] == "custom_tool_call":
        return item
    if item["type"] == "function_call":
        return item if is_whole(item["arguments"]) else item | {"status": "incomplete"}
    parts = [{"type": part["type"], "text": part["text"]} for part in item["content"]]
    return item | {"content": parts} | ({"summary": []} if "summary" in item else {})


def _items(text: bytes) -> list[Item]:
    return [Item.model_validate(item) for item in msgspec.json.decode(text)]


def _too_long(param: str, limit: str) -> GatewayError:
    return invalid(param, f"The conversation is over the limit of {limit}")
