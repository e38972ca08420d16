"""A page of rows whose ids sort by age."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    after: str | None
    limit: int
    newest_first: bool

    @property
    def clause(self) -> str:
        """Ends a WHERE, and takes `values`. It finds one more than the limit, if there is one."""
        beyond, order = ("<", "DESC") if self.newest_first else (">", "ASC")
        return f"{f'id {beyond} ?' if self.after else 'true'} ORDER BY id {order} LIMIT ?"

    @property
    def values(self) -> list[str | int]:
        return [self.after, self.limit + 1] if self.after else [self.limit + 1]
