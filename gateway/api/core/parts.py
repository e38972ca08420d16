"""The base of a history's messages and parts, which records the fields that go unread."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from gateway.api.core.bodies import WireModel

# These say nothing to a model.
BOOKKEEPING = {"cache_control", "id", "index", "logprobs", "signature", "status", "type"}
# The SDKs' helpers add these copies of what is read.
BOOKKEEPING |= {"parsed", "parsed_arguments", "parsed_output"}
MOST_UNREAD, LONGEST_NAME = 8, 64


class HistoryPart(WireModel):
    unread: SkipJsonSchema[tuple[str, ...]] = Field((), exclude=True)

    @classmethod
    def _present_fields(cls, body: dict[str, Any]) -> dict[str, Any]:
        fields, known = super()._present_fields(body), cls.model_fields
        fields.pop("unread", None)
        others = (key for key in fields if key not in known and key not in BOOKKEEPING)
        if unread := [
            key[:LONGEST_NAME] for key in islice(filter(fields.get, others), MOST_UNREAD)
        ]:
            fields["unread"] = tuple(unread)
        return fields

    def unread_fields(self) -> Sequence[str]:
        return self.unread


def unread_paths(parts: Sequence[object], param: str) -> Iterator[str]:
    """Yield the paths of the unread fields of these parts, and of the parts nested in them."""
    for index, part in enumerate(parts):
        if not isinstance(part, HistoryPart):
            return
        for name in part.unread_fields():
            yield f"{param}[{index}].{name}"
        for name, value in vars(part).items():
            if value and isinstance(value, list):
                yield from unread_paths(value, f"{param}[{index}].{name}")
