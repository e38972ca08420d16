"""`gateway serve`."""

import argparse
import logging

from gateway.cli.arguments import DEFAULT, Commands, add_config, between, command, read_config


def register(commands: Commands) -> None:
    parser = command(commands, "serve", _serve)
    add_config(parser)
    parser.add_argument("--host", default="127.0.0.1", help=DEFAULT)
    parser.add_argument("--port", type=between(0, 65535), default=8000, help=DEFAULT)


def _serve(arguments: argparse.Namespace) -> None:
    """Run the server."""
    from gateway.api.server import serve

    config = read_config(arguments)
    logging.basicConfig(format="%(levelname)s:     %(message)s", level=logging.INFO)
    logging.info("Models: %s", ", ".join(entry.id for entry in config.models))
    serve(config, arguments.host, arguments.port)
