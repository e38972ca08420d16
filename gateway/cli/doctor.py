"""`gateway doctor`."""

import argparse
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from gateway.cli.arguments import Commands, add_config, command, named_entry, read_config
from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.cores import usable_cores
from gateway.engines.memory import host_memory
from gateway.engines.registry import adapter_class, engine_names
from gateway.progress import in_units


def register(commands: Commands) -> None:
    parser = command(commands, "doctor", _doctor)
    add_config(parser)
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="an entry's id or a source, to run checks on"
    )


def _doctor(arguments: argparse.Namespace) -> None:
    """Report the devices and each model's plan. With a model, check that it works here."""
    config = read_config(arguments)
    checked = named_entry(config, arguments.name) if arguments.name or arguments.model else None
    _report_machine()
    failed = checked is not None and not _report_checks(checked)
    _report_plans([checked] if checked else config.models, config)
    if failed:
        sys.exit(1)


def _report_machine() -> None:
    memory = host_memory()
    print(f"gateway {version('gateway')}, Python {platform.python_version()}")
    _line("system", platform.platform())
    _line("threads", f"{usable_cores()} performance cores")
    _line("memory", f"{in_units(memory.free)} free of {in_units(memory.total)}")
    for name in engine_names():
        try:
            facts = adapter_class(name).describe_machine()
        except Exception as error:
            facts = [("FAILED", repr(error))]
        if facts:
            print(f"\n{name}")
        for label, fact in facts:
            _line(label, fact)


def _report_plans(entries: list[ModelEntry], config: Config) -> None:
    from gateway.cli.standing import standing

    print("\nPlans")
    for entry in entries:
        found = standing(entry, config)
        if not (details := found.details):
            _line(entry.id, ": ".join(filter(None, [found.state, found.cause])))
            continue
        plan = details.plan or f"{in_units(details.memory)} of memory"
        _line(entry.id, ": ".join(filter(None, [details.weights, found.backend, plan])))


def _report_checks(entry: ModelEntry) -> bool:
    from gateway.doctor.checks import run_checks
    from gateway.doctor.private_server import private_server

    with private_server(entry) as client:
        results = dict(run_checks(client, entry.id))
    print(f"\nChecks of {entry.id}")
    for name, result in results.items():
        _line(name, f"{result.outcome:8} {result.seen}")
    return all(result.outcome != "FAILED" for result in results.values())


def _line(label: str, text: str) -> None:
    """Print a line without the home folder or RPC addresses: reports get pasted in public."""
    text = re.sub(r"\b\d+(\.\d+){3}(?=:\d)", "HOST", text).replace(f"{Path.home()}/", "~/")
    print(f"  {label:12} {text}", flush=True)
