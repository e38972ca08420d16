"""The routes for completions that were made with `store: true`."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import Field

from gateway.api.core.bodies import WireModel
from gateway.api.core.paging import Deleted, ListPage, Paging
from gateway.api.core.transport.body import JsonRoute
from gateway.api.core.transport.json_response import JsonResponse
from gateway.api.core.visit import visit
from gateway.api.openai.chat.completion import ChatCompletion
from gateway.api.openai.wire.generation import MAX_METADATA_PAIRS, Metadata
from gateway.errors import invalid
from gateway.storage import ids
from gateway.storage.records import AnswerStore, Document, Records

ID_PREFIX = "chatcmpl-"


class Listing(Paging):
    after: str | None = Field(None, pattern=f"^{ID_PREFIX}{ids.PATTERN}$")
    model: str | None = Field(None, max_length=256)


class Update(WireModel):
    metadata: Metadata | None

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        return body  # here, null clears it


def completions_of(store: AnswerStore, http: Request) -> Records:
    return Records(store, visit(http.scope).caller, "completion", visit(http.scope).received)


def routes(store: AnswerStore) -> APIRouter:
    router = APIRouter(prefix="/v1/chat/completions", route_class=JsonRoute)

    @router.get("", response_model=ListPage[ChatCompletion])
    async def list_completions(query: Annotated[Listing, Query()], http: Request) -> JsonResponse:
        """`metadata[KEY]=VALUE` filters too."""
        pairs = [
            (re.fullmatch(r"(?s)metadata\[(.*)\]", k), v) for k, v in http.query_params.items()
        ]
        metadata = {found[1]: value for found, value in pairs if found}
        if len(metadata) > MAX_METADATA_PAIRS:
            raise invalid("metadata", f"There are more than the limit of {MAX_METADATA_PAIRS} keys")
        found = await completions_of(store, http).find(query.rows, query.model, metadata)
        return JsonResponse(query.page(found))

    @router.get("/{completion_id}", response_model=ChatCompletion)
    async def retrieve_completion(completion_id: str, http: Request) -> JsonResponse:
        return JsonResponse(await completions_of(store, http).answer(completion_id))

    @router.post("/{completion_id}", response_model=ChatCompletion)
    async def update_completion(completion_id: str, body: Update, http: Request) -> JsonResponse:
        await completions_of(store, http).set_metadata(completion_id, body.metadata or {})
        return await retrieve_completion(completion_id, http)

    @router.delete("/{completion_id}")
    async def delete_completion(completion_id: str, http: Request) -> Deleted:
        await completions_of(store, http).delete(
            completion_id, any_owner=visit(http.scope).is_operator
        )
        return {"object": "chat.completion.deleted", "id": completion_id, "deleted": True}

    @router.get("/{completion_id}/messages", response_model=ListPage[Document])
    async def list_messages(
        completion_id: str, query: Annotated[Paging, Query()], http: Request
    ) -> JsonResponse:
        messages = await completions_of(store, http).inputs(completion_id)
        items = [_message(each, f"{completion_id}-{index}") for index, each in enumerate(messages)]
        return JsonResponse(query.page_of_all(items))

    return router


def _message(message: dict[str, Any], message_id: str) -> dict[str, Any]:
    parts = message.get("content", [])
    texts = [part["text"] for part in parts if "text" in part]
    shown = {"id": message_id, "refusal": None} | message
    shown["content"] = "\n".join(texts) if texts else None
    shown["content_parts"] = None if len(parts) == len(texts) <= 1 else parts
    if calls := message.get("tool_calls"):
        shown["tool_calls"] = [{"id": "", "type": "function"} | call for call in calls]
    return shown
