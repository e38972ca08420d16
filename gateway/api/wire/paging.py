"""Lists in pages, as the SDKs' iterators follow them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from gateway.errors import invalid

Item = dict[str, Any]


class Paging(BaseModel):
    after: str | None = Field(None, max_length=256)
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "asc"

    def page(self, items: list[Item]) -> Item:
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

    def page_of_all(self, items: list[Item]) -> Item:
        items = items[::-1] if self.order == "desc" else items
        ids = [None, *(item["id"] for item in items)]
        if self.after not in ids:
            raise invalid("after", "No item in this list has that id")
        return self.page(items[ids.index(self.after) :])
