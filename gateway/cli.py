"""The `gateway` command. Each subcommand imports what it needs, so that all start quickly."""

import argparse
import asyncio
import dataclasses
import json
import logging
import sys
from collections.abc import Callable
from importlib.metadata import version

from gateway.bench.workloads import WORKLOADS
from gateway.config import Config, load_config, single_model_config
from gateway.engines.registry import adapter_class, check_engines, engine_names
from gateway.errors import GatewayError
from gateway.progress import progress_bars

SHUTDOWN_SECONDS = 30


def main(argv: list[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except GatewayError as error:
        sys.exit(f"gateway: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gateway", description="An OpenAI-compatible chat server.")
    parser.add_argument("--version", action="version", version=version("gateway"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run)
        return subparser

    serve, pull, models = (
        command("serve", _serve),
        command("pull", _pull),
        command("models", _models),
    )
    for subparser in (serve, pull, models):
        origin = subparser.add_mutually_exclusive_group()
        origin.add_argument(
            "--config", metavar="FILE", help="default: ./models.json, else the shipped one"
        )
        origin.add_argument(
            "--model",
            metavar="SOURCE",
            help="one model and no file: a path or hf:OWNER/REPO[/FILE]",
        )
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=_between(0, 65535), default=8000, help="default: %(default)s")
    pull.add_argument("id", nargs="?", help="an entry's id; default: the default model")

    bench = command("bench", _bench)
    bench.add_argument(
        "url", nargs="?", default="http://127.0.0.1:8000/v1", help="default: %(default)s"
    )
    bench.add_argument("--model", metavar="ID", help="default: the first that the server lists")
    bench.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    bench.add_argument("--rounds", type=_between(1, 1000), default=5, help="default: %(default)s")
    bench.add_argument("--api-key", metavar="KEY", help="sent as a bearer token")
    bench.add_argument("--json", action="store_true", help="print JSON in place of a table")
    return parser


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return int(text)

    return number


def _config(arguments: argparse.Namespace) -> Config:
    source = arguments.model
    config = load_config(arguments.config) if source is None else single_model_config(source)
    check_engines(config)
    return config


def _serve(arguments: argparse.Namespace) -> None:
    """Run the server."""
    import uvicorn

    from gateway.api.app import build_app

    config = _config(arguments)
    logging.basicConfig(format="%(levelname)s:     %(message)s", level=logging.INFO)
    logging.info("Models: %s", ", ".join(entry.id for entry in config.models))
    uvicorn.run(
        build_app(config),
        host=arguments.host,
        port=arguments.port,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


def _pull(arguments: argparse.Namespace) -> None:
    """Download and prepare a model, or update it."""
    entry = _config(arguments).entry(arguments.id)
    try:
        with progress_bars(entry.id) as report:
            adapter_class(entry.engine).pull(entry, report)
    except (GatewayError, OSError) as error:
        raise GatewayError(f"entry {entry.id!r}: {error}") from error
    print(f"{entry.id} is ready.")


def _models(arguments: argparse.Namespace) -> None:
    """List the models, their state and the backends of this machine."""
    from tabulate import tabulate

    from gateway.sessions.probe import describe_engine

    config = _config(arguments)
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


def _bench(arguments: argparse.Namespace) -> None:
    """Measure the speed of any OpenAI-compatible server."""
    from gateway.bench.report import table
    from gateway.bench.run import run_benchmark

    results = asyncio.run(
        run_benchmark(
            arguments.url,
            arguments.workload or list(WORKLOADS),
            rounds=arguments.rounds,
            model=arguments.model,
            api_key=arguments.api_key,
        )
    )
    as_json = json.dumps([dataclasses.asdict(result) for result in results], indent=2)
    print(as_json if arguments.json else table(results))
