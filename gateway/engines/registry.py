"""Engines by name. Built-in ones register as plugins do, through an entry point."""

from importlib.metadata import entry_points

from gateway.config.settings import Config
from gateway.config.traits import engine_traits
from gateway.engines.adapter import AnyAdapter
from gateway.errors import GatewayError

GROUP = "gateway.engines"


def engine_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def adapter_class(engine: str) -> type[AnyAdapter]:
    """Import an engine. The HTTP process never calls this."""
    adapter: type[AnyAdapter] = entry_points(group=GROUP)[engine].load()
    return adapter


def check_engines(config: Config) -> None:
    names = engine_names()
    for entry in config.models:
        if entry.engine not in names:
            raise GatewayError(
                f"entry {entry.id!r}: engine: {entry.engine!r} is not installed. "
                f"The engines are: {', '.join(names)}."
            )
        known = engine_traits(entry.engine).known_backends
        for backend in entry.backends or []:
            if known is not None and backend not in known:
                raise GatewayError(
                    f"entry {entry.id!r}: backends: {entry.engine} has no backend {backend!r}. "
                    f"Its backends are: {', '.join(known)}."
                )
