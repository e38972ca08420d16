"""`gateway pull` and `gateway models`."""

import argparse

from gateway.cli.arguments import Commands, add_config, command, read_config
from gateway.engines.registry import adapter_class, engine_names
from gateway.errors import GatewayError
from gateway.progress import progress_bars


def register(commands: Commands) -> None:
    pull = command(commands, "pull", _pull)
    add_config(pull)
    pull.add_argument("id", nargs="?", help="an entry's id; default: the default model")
    add_config(command(commands, "models", _models))


def _pull(arguments: argparse.Namespace) -> None:
    """Download and prepare a model, or update it."""
    entry = read_config(arguments).entry(arguments.id)
    try:
        with progress_bars(entry.id) as report:
            adapter_class(entry.engine).pull(entry, report)
    except (GatewayError, OSError) as error:
        raise GatewayError(f"entry {entry.id!r}: {error}") from error
    print(f"{entry.id} is ready.")


def _models(arguments: argparse.Namespace) -> None:
    """List the models, their state and the backends of this machine."""
    from tabulate import tabulate

    from gateway.sessions.worker.probe import describe_engine

    config = read_config(arguments)
    engines = {name: describe_engine(name) for name in engine_names()}
    rows = []
    for entry in config.models:
        state = "no engine"
        if not engines[entry.engine].error:
            state = "ready" if adapter_class(entry.engine).is_pulled(entry) else "not pulled"
        default = " (default)" if entry is config.entry(None) else ""
        rows.append([entry.id + default, entry.engine, state, entry.source])
    print(tabulate(rows, ["model", "engine", "state", "source"], disable_numparse=True), end="\n\n")
    rows = [[name, engine.error or ", ".join(engine.backends)] for name, engine in engines.items()]
    print(tabulate(rows, ["engine", "backends"]))
