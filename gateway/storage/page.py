"""A page of rows whose ids sort by age."""

from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])


@dataclass(frozen=True)
class Page:
    after: str | None
    limit: int
    newest_first: bool

    def ordered(self, query: Query, ids: ColumnElement[str]) -> Query:
        """Sort the query, and begin it after the cursor."""
        if self.after:
            query = query.where(ids < self.after if self.newest_first else ids > self.after)
        return query.order_by(ids.desc() if self.newest_first else ids)

    def of(self, query: Query, ids: ColumnElement[str]) -> Query:
        """Narrow the query to the page, and one more row if there is one."""
        return self.ordered(query, ids).limit(self.limit + 1)
