"""Ids that sort by age, so that a page can follow one that has since been deleted."""

import secrets
import time

PATTERN = "[0-9a-f]{32}"


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(8)}"


def new_ids(prefix: str, count: int) -> list[str]:
    """They sort as they are listed, however coarse the clock is."""
    return sorted(new_id(prefix) for _ in range(count))
