"""Which backends an entry can run on. Pure."""

from gateway.config.entry import ModelEntry
from gateway.sessions.protocol import EngineInfo
from gateway.sessions.session import load_failure


def usable_backends(entry: ModelEntry, engine: EngineInfo) -> list[str]:
    """Return the allowed backends that this machine has, best first, or raise if there is none."""
    present = ["rpc"] * bool(entry.rpc_servers and engine.backends) + engine.backends
    if usable := [backend for backend in entry.allowed_backends or present if backend in present]:
        return usable
    if engine.error:
        cause = f"its engine, {engine.name}, does not start: {engine.error}"
    else:
        cause = f"it allows the backends {entry.allowed_backends}, and this machine has {present}"
    raise load_failure(entry, cause)
