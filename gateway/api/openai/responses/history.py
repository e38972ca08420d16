"""The items that a request only points to: earlier responses, and references.

They count towards the limits of its body, as if it had held them.
"""

import asyncio
import re

import msgspec

from gateway.api.core.tools import is_whole
from gateway.api.core.transport.census import MAX_BODY_BYTES
from gateway.api.core.transport.intake import Intake
from gateway.api.core.transport.turns import in_turn, in_turns
from gateway.api.core.transport.weight import MODEL_BYTES
from gateway.api.openai.responses.items import MAX_ITEMS, Item, PlacedItem
from gateway.errors import GatewayError, invalid
from gateway.storage import ids
from gateway.storage.records import Document, Records

ID_PREFIX = "resp_"
PREVIOUS = "previous_response_id"


def item_id(prefix: str, response_id: str, index: int) -> str:
    """It holds its response's id, so a reference to it needs no index of its own."""
    return f"{prefix}_{response_id.removeprefix(ID_PREFIX)}_{index}"


class History:
    def __init__(self, records: Records, intake: Intake) -> None:
        self._records, self._intake = records, intake

    async def earlier_items(self, response_id: str | None) -> list[PlacedItem]:
        """Each response keeps only its own items, so storage grows with the conversation."""
        newest_first: list[Item] = []
        while response_id is not None:
            output, previous = await self._output(response_id, PREVIOUS)
            newest_first += reversed(await self._admit(output, PREVIOUS))
            inputs = msgspec.json.encode(await self._records.inputs(response_id, PREVIOUS))
            newest_first += reversed(await self._admit(inputs, PREVIOUS))
            if len(newest_first) > MAX_ITEMS:
                raise _too_long(PREVIOUS, f"{MAX_ITEMS:,} items")
            response_id = previous
        return [PlacedItem(item, PREVIOUS) for item in reversed(newest_first)]

    async def own_items(self, items: list[Item]) -> list[PlacedItem]:
        outputs: dict[str, dict[str | None, Item]] = {}
        used: set[str | None] = set()
        resolved = []
        for index, item in enumerate(items):
            param = f"input[{index}]"
            if item.kind == "item_reference":
                found = re.fullmatch(rf"[a-z]+_({ids.PATTERN})_\d+", item.id or "")
                if found and found[1] not in outputs:
                    output, _ = await self._output(ID_PREFIX + found[1], param)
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

    async def _output(self, response_id: str, param: str) -> tuple[bytes, str | None]:
        """Its items as JSON, and the response before it."""
        answer = await self._records.answer(response_id, param)
        return msgspec.json.encode([_as_input(item) for item in answer["output"]]), answer[PREVIOUS]

    async def _admit(self, text: bytes, param: str) -> list[Item]:
        before = self._intake.census.cost
        await self._count(text, param)
        cost = self._intake.census.cost - before
        return await in_turn(self._intake.owner, cost, lambda: _items(text))

    async def _count(self, text: bytes, param: str) -> None:
        census = self._intake.census
        objects = census.objects
        if census.size + len(text) <= MAX_BODY_BYTES:
            self._intake.keep_more(len(text))
        await in_turns(self._intake.owner, len(text), census.add(text))
        if limit := census.passed_limit:
            raise _too_long(param, limit)
        self._intake.keep_more((census.objects - objects) * MODEL_BYTES)


def _as_input(item: Document) -> Document:
    """Logprobs are no part of a prompt, and a stored call may be cut off without saying so."""
    if item["type"] == "function_call":
        return item if is_whole(item["arguments"]) else item | {"status": "incomplete"}
    parts = [{"type": part["type"], "text": part["text"]} for part in item["content"]]
    return item | {"content": parts} | ({"summary": []} if "summary" in item else {})


def _items(text: bytes) -> list[Item]:
    return [Item.model_validate(item) for item in msgspec.json.decode(text)]


def _too_long(param: str, limit: str) -> GatewayError:
    return invalid(param, f"The conversation is over the limit of {limit}")
