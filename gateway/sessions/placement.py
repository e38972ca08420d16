"""Which backends an entry can run on. Pure."""

from gateway.config import ModelEntry
from gateway.errors import GatewayError
from gateway.sessions.probe import EngineInfo


def usable_backends(entry: ModelEntry, engine: EngineInfo) -> list[str]:
    """Those that the entry allows and this machine has, best first. There is at least one."""
    allowed = entry.allowed_backends or engine.backends
    if usable := [backend for backend in allowed if backend in engine.backends]:
        return usable
    if engine.error:
        cause = f"its engine, {engine.name}, does not start: {engine.error}"
    else:
        cause = f"it allows the backends {allowed}, and this machine has {engine.backends}"
    message = f"The model {entry.id!r} could not be loaded: {cause}."
    raise GatewayError(message, status=500, param="model", code="model_load_failed")
