"""Decides whether a process uses the kernels."""

import logging
from dataclasses import dataclass
from functools import cache

from gateway.config.entry import ModelEntry
from gateway.engines.llamacpp.kernels.binding import InstructionSet, install
from gateway.engines.llamacpp.kernels.check import attends_faster, disagreement

UNMEASURED = {"neon"}  # no benchmark has shown these to win, so each machine times them itself

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    isa: InstructionSet | None
    reason: str = ""
    """Why `isa` is None."""

    def __str__(self) -> str:
        if not self.isa:
            return f"llama.cpp's, and not the gateway's own: {self.reason}"
        work = "products and attention" if self.isa.has_products else "attention"
        return f"the gateway's own for {work}, with {self.isa.name}"


@cache
def machine_choice() -> Choice:
    kernels = install()
    if isinstance(kernels, str):
        return Choice(None, kernels)
    isa = kernels.instruction_sets[0]
    if operation := disagreement(kernels, isa):
        return Choice(None, f"with {isa.name} they disagree with llama.cpp's on {operation}")
    if isa.name in UNMEASURED and not attends_faster(kernels, isa):
        return Choice(None, "they are no faster on this CPU")
    return Choice(isa)


def switch_on(entry: ModelEntry) -> InstructionSet | None:
    """Switch attention to the kernels if allowed, and return the instruction set to pack for."""
    choice = machine_choice() if entry.cpu_kernels else Choice(None, "cpu_kernels is false")
    level = logging.WARNING if entry.cpu_kernels and not choice.isa else logging.INFO
    logger.log(level, "%s: CPU kernels: %s", entry.id, choice)
    if not isinstance(kernels := install(), str):
        kernels.set_attention(choice.isa)
    return choice.isa if choice.isa and choice.isa.has_products else None
