"""A stored response's input items, with all the fields that OpenAI lists them with."""

import json

from gateway.api.openai.responses.history import ID_PREFIX
from gateway.api.openai.responses.items import Item
from gateway.storage.records import Document


def with_ids(inputs: list[Document], response_id: str) -> list[Document]:
    """Give each item a unique id for the cursor, keeping the client's id where it is unique."""
    items: dict[str, Document] = {}
    for index, item in enumerate(inputs):
        own = item.get("id")
        if not own or own in items:
            own = f"in_{response_id.removeprefix(ID_PREFIX)}_{index}"
        items[own] = item | {"id": own}
    return list(items.values())


def listed_item(stored: Document) -> Document:
    kind = Item.model_construct(**stored).kind
    item: Document = {"status": "completed"} | stored | {"type": kind}
    match kind:
        case "message":
            spoken = "output_text" if item["role"] == "assistant" else "input_text"
            return item | {"content": _parts(item["content"], spoken)}
        case "reasoning":
            summary = _parts(item.get("summary", []), "summary_text")
            content = _parts(item.get("content", []), "reasoning_text")
            return item | {"summary": summary, "content": content}
        case "function_call":
            given = item.get("arguments") or {}
            arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
            return {"call_id": ""} | item | {"arguments": arguments}
    if kind not in ("function_call_output", "custom_tool_call_output"):
        return item
    parts = _parts(item["output"], "input_text")
    is_text = len(parts) == 1 and "text" in parts[0]
    return {"call_id": ""} | item | {"output": parts[0]["text"] if is_text else parts}


def _parts(parts: list[Document], text_type: str) -> list[Document]:
    return [_part(part, text_type) for part in parts]


def _part(part: Document, text_type: str) -> Document:
    if image := part.get("image_url"):
        detail = part.get("detail") or image.get("detail", "auto")
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    if part["type"] == "refusal" or "text" not in part:
        return part
    extra: Document = {"annotations": [], "logprobs": []} if text_type == "output_text" else {}
    return {"type": text_type, "text": part["text"], **extra}
