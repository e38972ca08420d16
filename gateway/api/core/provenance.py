"""What computed an answer: the fields that every response and every chunk carries."""

import re
from collections.abc import Sequence
from typing import NotRequired

from typing_extensions import TypedDict

from gateway.neutral.events import MOST_IGNORED
from gateway.sessions.session import Session


class Meta(TypedDict):
    backend: str
    preferred_backend: str | None
    device: str | None
    offloaded_layers: int | None
    cpu_layers: NotRequired[int]
    cpu_expert_layers: NotRequired[int]
    backend_verified: NotRequired[bool]
    refused: NotRequired[str]
    ignored: NotRequired[list[str]]
    ignored_tools: NotRequired[list[str]]
    truncated_inputs: NotRequired[int]
    truncated_messages: NotRequired[int]


class Provenance(TypedDict):
    engine: str
    backend: str
    meta: Meta


def provenance(session: Session, preferred_backend: str | None) -> Provenance:
    backend = session.backend or preferred_backend or "cpu"
    meta: Meta = {
        "backend": backend,
        "preferred_backend": preferred_backend,
        "device": session.details.device,
        "offloaded_layers": session.details.offloaded_layers,
    }
    if session.details.cpu_layers:
        meta["cpu_layers"] = session.details.cpu_layers
    if session.details.cpu_expert_layers:
        meta["cpu_expert_layers"] = session.details.cpu_expert_layers
    if not session.backend:
        meta["backend_verified"] = False
    return {"engine": session.entry.engine, "backend": backend, "meta": meta}


def shortened(ignored: Sequence[str]) -> list[str]:
    """Deduplicate paths. If there are too many, merge those that differ only in their indexes.

    If that leaves too many, only their first steps stay.
    """
    if len(ignored) <= MOST_IGNORED:
        return list(dict.fromkeys(ignored))
    paths = list(dict.fromkeys(re.sub(r"\[\d+\]", "[*]", path) for path in ignored))
    if len(paths) <= MOST_IGNORED:
        return paths
    return list(dict.fromkeys(path.partition(".")[0] for path in paths))
