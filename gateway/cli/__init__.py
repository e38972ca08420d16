"""The `gateway` command. Each subcommand imports what it needs, so that all start quickly."""

import argparse
import sys
from importlib.metadata import version

from gateway.cli import bench, doctor, keys, models, moderation, serve, store
from gateway.errors import GatewayError
from gateway.startup import begin_startup


def main(argv: list[str] | None = None) -> None:
    begin_startup()
    parser = argparse.ArgumentParser("gateway", description="An OpenAI-compatible chat server.")
    parser.add_argument("--version", action="version", version=version("gateway"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (serve, models, doctor, keys, store, moderation, bench):
        module.register(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (GatewayError, OSError) as error:
        sys.exit(f"gateway: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
