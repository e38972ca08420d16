"""`gateway serve`."""

import argparse
import os
import signal

from gateway import logs
from gateway.cli.arguments import DEFAULT, Commands, add_config, between, command, read_config
from gateway.config.file import default_config_path, with_keys, with_prefilter
from gateway.config.settings import Config


def register(commands: Commands) -> None:
    parser = command(commands, "serve", _serve)
    add_config(parser)
    parser.add_argument(
        "--context",
        type=between(2, 2**24),
        help="the most tokens of one request to the default model",
    )
    parser.add_argument("--mmproj", metavar="SOURCE", help="the default model's vision projector")
    parser.add_argument(
        "--moderation",
        metavar="NAME",
        help="the ad pre-filter: a classifier's id, such as ads-mmbert, or a source",
    )
    parser.add_argument("--host", default="127.0.0.1", help=DEFAULT)
    parser.add_argument("--port", type=between(0, 65535), default=8000, help=DEFAULT)
    parser.add_argument(
        "--allow-unauthenticated",
        action="store_true",
        help="listen beyond loopback, or answer a proxy, without GATEWAY_API_KEY",
    )
    parser.add_argument(
        "--log-format",
        choices=["text", "json"],
        default=os.environ.get(logs.FORMAT_VARIABLE, "text"),
        help=DEFAULT,
    )


def _serve(arguments: argparse.Namespace) -> None:
    """Run the server."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    from gateway.api.server import serve

    os.environ[logs.FORMAT_VARIABLE] = arguments.log_format
    logs.start_logging()
    if arguments.config is None and arguments.model is None:
        arguments.config = default_config_path()  # a reload must not fall back to another file
    serve(
        lambda: _read_config(arguments),
        arguments.host,
        arguments.port,
        open_to_all=arguments.allow_unauthenticated,
        load_now=arguments.model is not None,
    )


def _read_config(arguments: argparse.Namespace) -> Config:
    config = read_config(arguments)
    keys = {key: value for key in ("context", "mmproj") if (value := getattr(arguments, key))}
    config = with_keys(config, **keys) if keys else config
    if arguments.moderation is None:
        return config
    return with_prefilter(config, arguments.moderation)
