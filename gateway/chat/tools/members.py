"""The grammar of an object's members."""

from collections.abc import Callable
from typing import Any

from gateway.chat.output.lark import literal
from gateway.chat.output.schemas import MAX_MEMBERS, Unenforceable
from gateway.neutral.requests import Schema

TRACKED = 64  # the grammar notes the members already written in one 64-bit word


class Members:
    """An object's members, in any order unless `ordered`, since models ignore a schema's order."""

    def __init__(self, schema: Schema, *, others_by_default: bool, ordered: bool) -> None:
        self._ordered = ordered
        match schema.get("properties", {}), schema.get("required", []):
            case dict(listed), list(required) if all(isinstance(name, str) for name in required):
                self._listed, self._required = listed, set(required)
            case _:
                raise Unenforceable("properties or required is malformed")
        allowed = [name for name in listed if listed[name] is not False]
        self.names: list[str] = list(dict.fromkeys([*allowed, *required]))
        self.others = schema.get("additionalProperties", others_by_default)
        """The schema of members that are not in `names`, or False if there may be none."""
        if len(self.names) > MAX_MEMBERS:
            raise Unenforceable(f"properties has more than the limit of {MAX_MEMBERS:,} members")
        if len(self._required) > TRACKED and not ordered:
            raise Unenforceable(f"required has over {TRACKED} members, which may come in any order")
        if schema.get("additionalProperties") is False and len(self.names) > len(allowed):
            raise Unenforceable("required names a property that additionalProperties forbids")

    def schema_of(self, name: str) -> Any:
        return self._listed.get(name, self.others or {})

    def unlisted(self, key: str, spell: Callable[[str], str] = str) -> str:
        """Return the terminal `key`, excluding the known names as `spell` writes them."""
        taken = dict.fromkeys([*self._listed, *self.names])
        names = " | ".join(literal(spell(name)) for name in taken)
        return f"({key} & ~({names}))" if names else key

    def rules(
        self, rule: str, listed: list[str], other: str | None, *, end: str, separator: str = ""
    ) -> list[str]:
        """Return the members' rules, from the Lark of each `listed` member and of any `other`."""
        if not listed:
            members = f"({other} ({separator} {other})*)?" if other else ""
            return [f"{rule}: {members} {end}"]
        by_name = dict(zip(self.names, listed, strict=True))
        write = self._in_order if self._ordered else self._in_any_order
        return write(rule, by_name, other, end, separator)

    def _in_order(
        self, rule: str, listed: dict[str, str], other: str | None, end: str, separator: str
    ) -> list[str]:
        """Write two rules for each member: one for when it comes first, and one for otherwise."""
        rules = [f"{rule}: {rule}_first0"]
        for place, (name, member) in enumerate(listed.items()):
            for kind, lead in (("first", ""), ("rest", separator)):
                skip = "" if name in self._required else f" | {rule}_{kind}{place + 1}"
                rules.append(f"{rule}_{kind}{place}: {lead} {member} {rule}_rest{place + 1}{skip}")
        first, rest = f"{rule}_first{len(listed)}", f"{rule}_rest{len(listed)}"
        if not other:
            return [*rules, f"{first}: {end}", f"{rest}: {end}"]
        return [*rules, f"{first}: {end} | {other} {rest}", f"{rest}: ({separator} {other})* {end}"]

    def _in_any_order(
        self, rule: str, listed: dict[str, str], other: str | None, end: str, separator: str
    ) -> list[str]:
        """Allow each of the first TRACKED members only once. The required ones come first."""
        names = sorted(listed, key=lambda name: name not in self._required)
        complete = f"is_ones([0:{len(self._required)}])" if self._required else "true"
        choices = [
            f"{listed[name]} {rule}_rest::set_bit({bit}) %if bit_clear({bit})"
            for bit, name in enumerate(names[:TRACKED])
        ]
        untracked = [listed[name] for name in names[TRACKED:]] + ([other] if other else [])
        choices += [f"{member} {rule}_rest::_" for member in untracked]
        any_left = "true" if untracked else f"not(is_ones([0:{len(names)}]))"
        return [
            f"{rule}: {rule}_next::0x0" + ("" if self._required else f" | {end}"),
            f"{rule}_next::_ : " + "\n | ".join(choices),
            f"{rule}_rest::_ : {end} %if {complete}\n | {separator} {rule}_next::_ %if {any_left}",
        ]
