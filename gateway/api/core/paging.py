"""Lists in pages, as the SDKs' iterators follow them."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from gateway.errors import invalid
from gateway.storage.page import Page
from gateway.storage.records import Document

Entry = TypeVar("Entry")


class ListPage(TypedDict, Generic[Entry]):
    object: Literal["list"]
    data: list[Entry]
    first_id: str
    last_id: str
    has_more: bool


class Deleted(TypedDict):
    object: str
    id: str
    deleted: Literal[True]


class Paging(BaseModel):
    after: str | None = Field(None, max_length=256)
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "asc"

    @property
    def rows(self) -> Page:
        return Page(self.after, self.limit, newest_first=self.order == "desc")

    def page(self, items: list[Document]) -> ListPage[Document]:
        """Of items that are in order, and begin after the cursor."""
        data = items[: self.limit]
        first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
        more = len(items) > self.limit
        return {
            "object": "list",
            "data": data,
            "first_id": first,
            "last_id": last,
            "has_more": more,
        }

    def page_of_all(self, items: list[Document]) -> ListPage[Document]:
        items = items[::-1] if self.order == "desc" else items
        ids = [None, *(item["id"] for item in items)]
        if self.after not in ids:
            raise invalid("after", "No item in this list has that id")
        return self.page(items[ids.index(self.after) :])


class NewestFirst(Paging):
    order: Literal["asc", "desc"] = "desc"
