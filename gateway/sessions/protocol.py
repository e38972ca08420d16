"""The messages between the server and a worker, and how they are framed on its socket."""

import struct
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Struct
from pydantic import BaseModel

from gateway.config.cache import CacheLimits
from gateway.config.entry import ModelEntry
from gateway.engines.adapter import ModelDetails, Occupancy
from gateway.errors import GatewayError
from gateway.neutral.events import Event, Failed
from gateway.neutral.requests import Request
from gateway.progress import Progress

HEADER = struct.Struct("!I")  # the length of what follows
ENCODING_ERRORS = (UnicodeError, TypeError, AttributeError, OverflowError, RecursionError)


class Load(Struct, tag=True):
    entry: ModelEntry
    backend: str
    hang_seconds: float


class Described(Struct, tag=True):
    """The weights are on disk. The worker waits for Proceed before it takes any memory."""

    details: ModelDetails


class Proceed(Struct, tag=True):
    pass


class Cancel(Struct, tag=True):
    request_id: str


class Forget(Struct, tag=True):
    people: set[str]


class Loaded(Struct, tag=True):
    backend: str
    details: ModelDetails


class Changed(Struct, tag=True):
    """The details of a loaded model have changed."""

    details: ModelDetails


class LoadFailed(Struct, tag=True):
    cause: str


class Accepted(Struct, tag=True):
    """The request passed every check that can be made before it runs."""

    request_id: str
    prompt_tokens: int = 0
    truncated_messages: int = 0
    ignored: list[str] = []


class Update(Struct, tag=True):
    """The events since the last update. It is also the worker's heartbeat."""

    events: list[Accepted | Event]
    occupancy: Occupancy


class EngineInfo(Struct, frozen=True, omit_defaults=True):
    """What the probe finds out about an engine."""

    name: str
    backends: list[str]
    error: str | None = None


Finding = ModelDetails | str | None
"""What the probe finds of a model: its details, why it cannot load, or that it is not pulled."""

ToWorker = Load | Proceed | Request | Cancel | Forget | CacheLimits
FromWorker = Progress | Described | Loaded | Changed | LoadFailed | Update


def _from_settings(settings: BaseModel) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True)  # a key that was set wins over any choice


def _to_settings(kind: type[BaseModel], value: Any) -> BaseModel:
    return kind.model_validate(value)


encode = msgspec.json.Encoder(enc_hook=_from_settings).encode
decode_command = msgspec.json.Decoder(ToWorker, dec_hook=_to_settings).decode
decode_reply = msgspec.json.Decoder(FromWorker).decode


def frame(message: ToWorker | FromWorker) -> bytes:
    body = encode(message)
    return HEADER.pack(len(body)) + body


def sendable(event: Accepted | Event) -> Accepted | Event:
    """Return the event, or a failure of its request if the event cannot be encoded."""
    try:
        encode(event)
    except ENCODING_ERRORS:
        if not isinstance(event, Failed):
            return Failed(event.request_id, GatewayError("The engine's answer is not text.", 500))
        message = str(event.error.message).encode(errors="ignore").decode()
        return Failed(event.request_id, replace(event.error, message=message, param=None))
    return event
