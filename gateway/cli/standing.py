"""Whether an entry is on disk and would load, asked of its engine in this process."""

from dataclasses import dataclass
from typing import Literal

from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.adapter import ModelDetails
from gateway.engines.registry import adapter_class
from gateway.errors import GatewayError
from gateway.progress import in_units
from gateway.sessions.placement import usable_backends
from gateway.sessions.worker.probe import describe_engine


@dataclass(frozen=True)
class Standing:
    state: Literal["ready", "not pulled", "cannot load"]
    backend: str = ""
    details: ModelDetails | None = None
    cause: str = ""

    @property
    def fit(self) -> str:
        if not (details := self.details):
            return "no" if self.cause else ""
        partly = details.cpu_layers or details.cpu_expert_layers
        return f"partly, on {self.backend}" if partly else f"yes, on {self.backend}"


def standing(entry: ModelEntry, config: Config) -> Standing:
    """Report the first backend that the entry would load on, with the memory free now."""
    causes = []
    try:
        backends = usable_backends(entry, describe_engine(entry.engine))
        if not (engine := adapter_class(entry.engine)).is_pulled(entry):
            return Standing("not pulled")
    except (GatewayError, OSError) as error:
        return Standing("cannot load", cause=str(error))
    for backend in backends:
        try:
            details = engine.describe_on(entry, backend, lambda _: None)
        except (GatewayError, OSError) as error:
            causes.append(str(error))
            continue
        if (limit := config.memory_for_models) and details.memory > limit:
            need = in_units(details.memory)
            causes.append(f"it needs about {need}, and memory_limit leaves {in_units(limit)}")
        elif backend != "cpu" and details.offloaded_layers == 0:
            causes.append(f"not one layer fits on {backend}")
        else:
            return Standing("ready", backend, details)
    return Standing("cannot load", cause="; ".join(dict.fromkeys(causes)))
