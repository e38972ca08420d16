"""`gateway pull`, `gateway models` and `gateway rm`."""

import argparse

from pydantic import ValidationError

from gateway import logs
from gateway.cli.arguments import Commands, add_config, command, named_entry, read_config
from gateway.config.entry import ModelEntry
from gateway.config.ollama import OLLAMA_PREFIX, find_pulled, pulled_models
from gateway.engines.registry import adapter_class, engine_names
from gateway.errors import GatewayError, field_path
from gateway.progress import in_units, progress_bars

NAME = "an entry's id, or a source as --model takes it"


def register(commands: Commands) -> None:
    pull = command(commands, "pull", _pull)
    add_config(pull)
    pull.add_argument("id", nargs="?", metavar="NAME", help=f"{NAME}; default: the default model")
    add_config(command(commands, "models", _models))
    remove = command(commands, "rm", _remove)
    add_config(remove)
    remove.add_argument("names", nargs="+", metavar="NAME", help=NAME)


def _pull(arguments: argparse.Namespace) -> None:
    """Download and prepare a model, or update it."""
    from gateway.cli.standing import standing
    from gateway.weights.pulls import pulled
    from gateway.weights.removal import NamedFiles, delete_superseded

    config = read_config(arguments)
    entry = named_entry(config, arguments.id)
    before = {name: pulled(name) for each in _sources(entry) if (name := each.hub_name)}
    logs.start_logging()
    try:
        with progress_bars(entry.id) as report:
            adapter_class(entry.engine).pull(entry, report)
    except (GatewayError, OSError) as error:
        raise GatewayError(f"entry {entry.id!r}: {error}") from error
    for name, old in before.items():
        if old:
            delete_superseded(name, old, NamedFiles(config.models))
    found = standing(entry, config)
    if found.cause:
        raise GatewayError(f"entry {entry.id!r} was pulled, but cannot load: {found.cause}")
    weights = found.details and found.details.weights
    print(f"{entry.id} is ready." + (f" Its weights: {weights}." if weights else ""))


def _models(arguments: argparse.Namespace) -> None:
    """List the models, their size on disk, whether each fits, and this machine's backends."""
    from tabulate import tabulate

    from gateway.cli.standing import standing
    from gateway.sessions.worker.probe import describe_engine
    from gateway.weights.removal import disk_usage

    config = read_config(arguments)
    rows, causes = [], []
    for entry in [*config.models, *_unlisted(config.models)]:
        found, size = standing(entry, config), disk_usage(_sources(entry))
        memory = found.details.memory if found.details else 0
        sizes = [in_units(each) if each else "" for each in (size, memory)]
        name = entry.id + " (default)" * (entry is config.entry(None))
        name = name if entry in config.models else "(no entry)"
        rows.append([name, entry.engine, found.state, *sizes, found.fit, entry.source])
        causes += [f"{entry.id}: {found.cause}\n"] if found.cause else []
    headers = ["model", "engine", "state", "on disk", "memory", "fits", "source"]
    print(tabulate(rows, headers, disable_numparse=True), "", *causes, sep="\n")
    engines = map(describe_engine, engine_names())
    rows = [[engine.name, engine.error or ", ".join(engine.backends)] for engine in engines]
    print(tabulate(rows, ["engine", "backends"]))


def _remove(arguments: argparse.Namespace) -> None:
    """Delete a model's downloads and imports. Its entry stays, and so does any file of yours."""
    from gateway.weights.removal import NamedFiles, remove

    config = read_config(arguments)
    entries = [named_entry(config, name) for name in arguments.names]
    others = [each for entry in config.models if entry not in entries for each in _sources(entry)]
    named = NamedFiles([*config.models, *entries])
    for entry in entries:
        sources = _sources(entry)
        removal = remove(sources, others, named)
        print(f"{entry.id}: {in_units(removal.freed) if removal.freed else 'nothing was'} freed.")
        for file in sorted(removal.named):
            print(f"  {file} stays, since an entry names it by a path.")
        for file in sorted(removal.not_ours):
            print(f"  {file} stays, since another program downloaded it.")
        for source in sources:
            if not source.hub_name:
                print(f"  {source.source} is not a download, and stays.")
            elif users := [other.id for other in others if other.hub_name == source.hub_name]:
                print(f"  {source.source} stays, for {', '.join(users)}.")


def _sources(entry: ModelEntry) -> list[ModelEntry]:
    try:
        return adapter_class(entry.engine).weight_sources(entry)
    except Exception:  # `standing` reports an engine that does not start
        return []


def _unlisted(entries: list[ModelEntry]) -> list[ModelEntry]:
    """Return entries for the GGUFs that were pulled by name, elsewhere or by Ollama."""
    from gateway.weights.pulls import all_pulls

    listed = {str(each.hub_name) for entry in entries for each in _sources(entry)}
    ggufs = (pull.source for pull in all_pulls() if pull.weights.suffix.lower() == ".gguf")
    named = {model.name for entry in entries if (model := find_pulled(entry.source))}
    of_ollama = [OLLAMA_PREFIX + name for name in pulled_models() if name not in named]
    found = []
    for source in [*sorted({*ggufs} - listed), *of_ollama]:
        try:
            found.append(ModelEntry(id=source[-256:], source=source))
        except ValidationError as error:
            mistake = error.errors()[0]
            print(f"{source}: {field_path(mistake['loc'])}: {mistake['msg']}")
    return found
