"""Model-written rows that ship with the server, so that a refit keeps what a classifier knew."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random

ROWS = Path(__file__).with_name("rehearsal.jsonl")

_REAL_HOSTS = {"t": "t.me", "wa": "wa.me", "bit": "bit.ly", "discord": "discord.gg"}
_ENDINGS = ["com"] * 5 + ["net", "io", "xyz", "top", "cc", "org", "cn", "me", "app", "vip"]


@dataclass(frozen=True, eq=False)
class Row:
    text: str
    is_ad: bool


def unmasked(text: str, *, shortest_mask: int = 4) -> str:
    """Fill in masked numbers (xxxx) and domains (.example), so that no model learns the masks."""
    chance = Random(text)

    def digits(mask: re.Match[str]) -> str:
        return "".join(chance.choices("0123456789", k=len(mask[0])))

    def host(name: re.Match[str]) -> str:
        return _REAL_HOSTS.get(name[1], f"{name[1]}.{chance.choice(_ENDINGS)}")

    text = re.sub(f"x{{{shortest_mask},}}|X{{4,}}", digits, text)
    return re.sub(r"([\w-]*)\.example\b", host, text, flags=re.ASCII)


def shipped_rows(*, held_out: bool) -> list[Row]:
    """Return the shipped rows. No built-in or refit is trained on the held-out ones."""
    records = map(json.loads, ROWS.read_bytes().splitlines())
    return [
        Row(unmasked(record["text"]), record["label"] == "ad")
        for record in records
        if record["held_out"] == held_out
    ]
