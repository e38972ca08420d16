"""A self-hosted, OpenAI-compatible chat server: the app factory and the adapter interface."""

from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config.entry import ModelEntry
from gateway.config.file import load_config
from gateway.config.traits import EngineTraits
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.errors import GatewayError
from gateway.neutral.events import Delta, Event, Failed, Finished, Logprob, Scored, TokenLogprobs
from gateway.neutral.requests import ChatRequest, ClassifyRequest, Message
from gateway.progress import Progress

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = [
    "Adapter",
    "ChatRequest",
    "ClassifyRequest",
    "Delta",
    "EngineTraits",
    "Event",
    "Failed",
    "Finished",
    "GatewayError",
    "Logprob",
    "Message",
    "ModelDetails",
    "ModelEntry",
    "Occupancy",
    "Progress",
    "Scored",
    "TokenLogprobs",
    "create_app",
]


def create_app(
    config: str | Path | None = None, *, allow_unauthenticated: bool = False
) -> "FastAPI":
    """Build the ASGI app from a models.json: this one, else ./models.json, else the shipped one."""
    from gateway.api.app import build_app  # workers import this package, and need no FastAPI
    from gateway.api.core.services import Services

    return build_app(Services(load_config(config), allow_unauthenticated=allow_unauthenticated))
