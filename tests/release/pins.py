"""Reads what the release recorded, and compares it with what is there now."""

import json
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
ENGINES = FIXTURES / "engines"
RELEASES = {"e446eac": FIXTURES, "cc2551d": FIXTURES / "cc2551d"}


def pinned(name, release="e446eac"):
    return json.loads((RELEASES[release] / "expected" / f"{name}.json").read_text("utf-8"))


def pinned_in_each(name):
    """Every release's items, by `RELEASE ITEM`."""
    return {
        f"{release} {key}": value
        for release in RELEASES
        for key, value in pinned(name, release).items()
    }


def losses(then, now, place=""):
    """What has gone or changed. An object may gain keys; a list keeps its length and order."""
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{place}.{key} is gone" for key in then if key not in now]
        kept = [key for key in then if key in now]
        return gone + [x for key in kept for x in losses(then[key], now[key], f"{place}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [x for i, item in enumerate(then) for x in losses(item, now[i], f"{place}[{i}]")]
    same = then == now and isinstance(then, bool) == isinstance(now, bool)
    return [] if same else [f"{place} was {then!r}, and is {now!r}"]
