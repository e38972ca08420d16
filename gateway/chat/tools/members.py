"""The grammar of an object that is not written as JSON."""

from typing import Any

from gateway.chat.lark import literal
from gateway.chat.schemas import Unenforceable
from gateway.neutral.requests import Schema

MAX_MEMBERS = 64  # the grammar notes those already written in one 64-bit word


class Members:
    """Each comes at most once, in any order, since a model does not keep to the schema's."""

    def __init__(self, schema: Schema, *, others_by_default: bool) -> None:
        match schema.get("properties", {}), schema.get("required", []):
            case dict(listed), list(required) if all(isinstance(name, str) for name in required):
                self._listed, self._required = listed, required
            case _:
                raise Unenforceable("properties or required is malformed")
        self.names: list[str] = list(dict.fromkeys([*listed, *required]))
        self.others = schema.get("additionalProperties", others_by_default)
        """The schema of those that have no name here, or False."""
        if len(self.names) > MAX_MEMBERS:
            raise Unenforceable(f"properties: over {MAX_MEMBERS}, in this model's format")
        if schema.get("additionalProperties") is False and len(self.names) > len(listed):
            raise Unenforceable("required names a property that additionalProperties forbids")

    def schema_of(self, name: str) -> Any:
        return self._listed.get(name, self.others or {})

    def unlisted(self, key: str) -> str:
        """The terminal `key`, less the names."""
        return f"({key}{''.join(f' & ~{literal(name)}' for name in self.names)})"

    def rules(
        self, rule: str, listed: list[str], other: str | None, *, end: str, separator: str = ""
    ) -> list[str]:
        """`listed` has the Lark of each name with its value, and `other` that of any other."""
        if not listed:
            members = f"({other} ({separator} {other})*)?" if other else ""
            return [f"{rule}: {members} {end}"]
        complete = "true"
        for bit, name in enumerate(self.names):
            if name in self._required:
                complete = f"and({complete}, bit_set({bit}))"
        choices = [
            f"{member} {rule}_rest::set_bit({bit}) %if bit_clear({bit})"
            for bit, member in enumerate(listed)
        ]
        if other:
            choices.append(f"{other} {rule}_rest::_")
        any_left = "true" if other else f"not(is_ones([0:{len(listed)}]))"
        return [
            f"{rule}: {rule}_next::0x0" + ("" if self._required else f" | {end}"),
            f"{rule}_next::_ : " + "\n | ".join(choices),
            f"{rule}_rest::_ : {end} %if {complete}\n | {separator} {rule}_next::_ %if {any_left}",
        ]
