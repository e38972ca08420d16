"""`gateway bench`."""

import argparse
import asyncio
import dataclasses
import json

from gateway.bench.workloads import DEFAULT_WORKLOADS, WORKLOADS
from gateway.cli.arguments import DEFAULT, Commands, between, command

LOCAL = "http://127.0.0.1:8000/v1"


def register(commands: Commands) -> None:
    parser = command(commands, "bench", _bench)
    parser.add_argument(
        "urls",
        metavar="URL",
        nargs="*",
        default=[LOCAL],
        help=f"several are compared with the first; default: {LOCAL}",
    )
    parser.add_argument("--model", metavar="ID", help="default: the first that the server lists")
    parser.add_argument(
        "--workload",
        action="append",
        choices=WORKLOADS,
        help=f"default: {', '.join(DEFAULT_WORKLOADS)}",
    )
    parser.add_argument("--rounds", type=between(1, 1000), default=5, help=DEFAULT)
    parser.add_argument("--api-key", metavar="KEY", help="sent as a bearer token")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def _bench(arguments: argparse.Namespace) -> None:
    """Measure the speed of any OpenAI-compatible server."""
    from gateway.bench.report import table
    from gateway.bench.run import run_benchmark

    results = asyncio.run(
        run_benchmark(
            arguments.urls,
            arguments.workload or list(DEFAULT_WORKLOADS),
            rounds=arguments.rounds,
            model=arguments.model,
            api_key=arguments.api_key,
        )
    )
    as_json = json.dumps([dataclasses.asdict(result) for result in results], indent=2)
    print(as_json if arguments.json else table(results))
