"""The routes under /admin/labels, through which the operator corrects the ad filter."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from gateway.api.admin.guard import admin_router
from gateway.api.core.bodies import Name, WireModel
from gateway.api.core.paging import Deleted, ListPage, NewestFirst
from gateway.api.core.services import Services
from gateway.api.core.transport.body import FileRoute
from gateway.api.core.transport.json_response import JsonResponse
from gateway.errors import invalid
from gateway.moderation.dataset import Layout, parse_examples, read_label, write_examples
from gateway.moderation.denial import with_denials
from gateway.moderation.reading import MAX_TEXT_CHARACTERS
from gateway.storage.labels import MAX_LABELS
from gateway.storage.records import Document
from gateway.unicode import is_blank

FileFormat = Literal["csv", "jsonl"]
MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}


class NewLabel(WireModel):
    text: str | None = Field(None, max_length=MAX_TEXT_CHARACTERS)
    id: Name | None = Field(None, description="A review's, in place of its text.")
    label: Name


class NewLabels(WireModel):
    data: list[NewLabel] = Field(min_length=1, max_length=MAX_LABELS, fail_fast=True)


class LabelReference(WireModel):
    id: Name


class LabelReferences(WireModel):
    data: list[LabelReference] = Field(min_length=1, max_length=MAX_LABELS, fail_fast=True)


class LabelListing(NewestFirst):
    label: Literal["ad", "normal"] | None = None
    search: str | None = Field(None, max_length=256, description="Words, in any order and case.")


class Lookup(WireModel):
    text: str = Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)


class StoredLabel(TypedDict):
    id: str
    object: Literal["label"]
    created: int
    text: str
    label: Literal["ad", "normal"]


class ListedLabel(StoredLabel):
    denied_by: str | None
    """What the `deny` list matches in the text. It overrules the label."""


class LabelOfText(TypedDict):
    text: str
    label: Literal["ad", "normal"] | None
    label_id: str | None
    denied_by: str | None


class Learning(TypedDict):
    ad: int
    normal: int
    model: str | None
    """The classifier, or null on a server that has none."""
    refit: str | None
    """As in /health. It is null while the classifier is not loaded."""


class AddedLabels(TypedDict):
    object: Literal["list"]
    data: list[StoredLabel]


class DeletedLabels(TypedDict):
    object: Literal["list"]
    data: list[Deleted]


class Imported(TypedDict):
    imported: int
    skipped: int
    """Rows with no text."""


def routes(services: Services) -> APIRouter:
    router, moderator = admin_router(services.keys), services.moderator

    async def read(label: NewLabel, param: str) -> tuple[str, bool]:
        if (is_ad := read_label(label.label)) is None:
            raise invalid(f"{param}.label", "It should be ad or normal")
        if (label.text is None) == (label.id is None):
            raise invalid(param, "Give either a text or a review's id")
        text = label.text or ""
        if label.id is not None:
            text = await moderator.log.reviews.text(label.id, f"{param}.id")
        if is_blank(text):
            raise invalid(f"{param}.text", "It is empty")
        return text, is_ad

    async def add(rows: list[tuple[str, bool]], review_ids: dict[str, str]) -> list[Document]:
        texts = dict(rows)
        if both := next((text for text, is_ad in rows if texts[text] != is_ad), None):
            raise invalid("data", f"The text {both[:80]!r} is labelled both ad and normal")
        return await moderator.add_labels(texts, review_ids)

    async def delete(ids: list[str]) -> list[Deleted]:
        await moderator.delete_labels(ids)
        return [{"object": "label.deleted", "id": each, "deleted": True} for each in ids]

    @router.post("/labels", response_model=AddedLabels)
    async def add_labels(body: NewLabels) -> JsonResponse:
        rows = [await read(label, f"data[{index}]") for index, label in enumerate(body.data)]
        named = {text: each.id for (text, _), each in zip(rows, body.data, strict=True) if each.id}
        return JsonResponse({"object": "list", "data": await add(rows, named)})

    @router.get("/labels", response_model=ListPage[ListedLabel])
    async def list_labels(query: Annotated[LabelListing, Query()]) -> JsonResponse:
        is_ad = None if query.label is None else query.label == "ad"
        rows = await moderator.labels.page(query.rows, is_ad, query.search)
        return JsonResponse(query.page(await with_denials(rows, services.config.moderation)))

    @router.post("/labels/lookup", response_model=LabelOfText)
    async def look_up_label(body: Lookup) -> JsonResponse:
        """The label of exactly this text. It changes nothing."""
        found = await moderator.labels.of_text(body.text) or {}
        row = {"text": body.text, "label": found.get("label"), "label_id": found.get("id")}
        return JsonResponse((await with_denials([row], services.config.moderation))[0])

    @router.get("/labels/learning")
    async def describe_learning() -> Learning:
        """How many labels there are, and whether the classifier has been refitted to them."""
        counts, model, refit = await moderator.labels.counts(), None, None
        if any(entry.is_classifier for entry in services.config.models):
            entry = services.config.classifier(None)
            model = entry.id
            for session in services.manager.sessions_of(entry):
                refit = session.details.settings.get("refit", refit)
        ads, others = counts.get(True, 0), counts.get(False, 0)
        return {"ad": ads, "normal": others, "model": model, "refit": refit}

    @router.delete("/labels")
    async def delete_labels(body: LabelReferences) -> DeletedLabels:
        return {"object": "list", "data": await delete([each.id for each in body.data])}

    @router.delete("/labels/{label_id}")
    async def delete_label(label_id: str) -> Deleted:
        return (await delete([label_id]))[0]

    @router.get("/labels/export", response_class=Response)
    async def export_labels(format: FileFormat = "csv") -> Response:
        """A file that `gateway moderation train` reads."""
        rows = [(label.text, label.is_ad) for label in await moderator.labels.all()]
        content = await asyncio.to_thread(write_examples, rows, is_json=format == "jsonl")
        headers = {"content-disposition": f'attachment; filename="labels.{format}"'}
        return Response(content, media_type=MEDIA_TYPES[format], headers=headers)

    async def import_labels(
        http: Request,
        format: FileFormat = "csv",
        encoding: Annotated[str, Query(max_length=64)] = "utf-8",
        text_column: Annotated[str, Query(max_length=256)] = "text",
        label_column: Annotated[str, Query(max_length=256)] = "label",
    ) -> Imported:
        """The body is a file, as `gateway moderation train` reads them."""
        content, is_json = await http.body(), format == "jsonl"
        layout = Layout(text_column, label_column, encoding, by_flags=False)
        dataset = await asyncio.to_thread(
            parse_examples, content, "The file", layout, is_json=is_json
        )
        added = await add([(_storable(each.text), each.is_ad) for each in dataset.examples], {})
        return {"imported": len(added), "skipped": dataset.skipped}

    router.add_api_route(
        "/labels/import", import_labels, methods=["POST"], route_class_override=FileRoute
    )
    return router


def _storable(text: str) -> str:
    """Half an emoji becomes U+FFFD, as it does in a request."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
