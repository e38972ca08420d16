"""The items that a request only points to: earlier responses, and references."""

import re

from gateway.api.core.transport.body import MAX_BODY_BYTES
from gateway.api.openai.responses.items import MAX_ITEMS, Item, PlacedItem
from gateway.errors import GatewayError, invalid
from gateway.storage import ids
from gateway.storage.records import Document, Records

ID_PREFIX = "resp_"
PREVIOUS = "previous_response_id"


def item_id(prefix: str, response_id: str, index: int) -> str:
    """It holds its response's id, so a reference to it needs no index of its own."""
    return f"{prefix}_{response_id.removeprefix(ID_PREFIX)}_{index}"


async def earlier_items(records: Records, response_id: str | None) -> list[PlacedItem]:
    """Each response keeps only its own items, so storage grows with the conversation."""
    newest_first: list[Document] = []
    size = 0
    while response_id is not None:
        answer = await records.answer(response_id, PREVIOUS)
        items = await records.inputs(response_id, PREVIOUS) + answer["output"]
        newest_first += reversed(items)
        size += len(str(items))
        if len(newest_first) > MAX_ITEMS or size > MAX_BODY_BYTES:
            limit = f"{MAX_ITEMS:,} items or {MAX_BODY_BYTES:,} bytes"
            raise invalid(PREVIOUS, f"The conversation is over the limit of {limit}")
        response_id = answer[PREVIOUS]
    return [PlacedItem(Item.model_validate(item), PREVIOUS) for item in reversed(newest_first)]


async def own_items(records: Records, items: list[Item]) -> list[PlacedItem]:
    outputs: dict[str, dict[str, Item]] = {}
    resolved = []
    for index, item in enumerate(items):
        param = f"input[{index}]"
        if item.kind == "item_reference":
            found = re.fullmatch(rf"[a-z]+_({ids.PATTERN})_\d+", item.id or "")
            if found and found[1] not in outputs:
                output = (await records.answer(ID_PREFIX + found[1], param))["output"]
                outputs[found[1]] = {each["id"]: Item.model_validate(each) for each in output}
            if not found or item.id not in outputs[found[1]]:
                raise GatewayError(
                    f"No stored item has the id {item.id!r}.", 404, param, "not_found"
                )
            item = outputs[found[1]][found[0]]
        resolved.append(PlacedItem(item, param, index))
    return resolved
