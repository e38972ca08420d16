"""The arguments that subcommands share."""

import argparse
import os
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from gateway.config.entry import ModelEntry
from gateway.config.file import load_config, single_model_config
from gateway.config.settings import Config
from gateway.engines.registry import check_engines

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Number = TypeVar("Number", int, float)

DEFAULT = "default: %(default)s"


def command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def between(least: Number, most: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not least <= (value := type(least)(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number


def add_config(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument(
        "--config", metavar="FILE", help="default: ./models.json, else the shipped one"
    )
    origin.add_argument(
        "--model",
        metavar="SOURCE",
        help="one model, no file: a path, OWNER/REPO[:QUANTIZATION], a hub address or ollama:NAME",
    )


def read_config(arguments: argparse.Namespace) -> Config:
    source = arguments.model
    config = load_config(arguments.config) if source is None else single_model_config(source)
    check_engines(config)
    return config


def named_entry(config: Config, name: str | None) -> ModelEntry:
    """Find an entry by id, alias or source. A source that no entry has gets a new entry."""
    if name is None or any(name in entry.names for entry in config.models):
        return config.entry(name)
    if not {"/", ":"} & set(name) and not os.path.lexists(name):
        return config.entry(name)  # its error lists the entries
    asked = single_model_config(name).entry(None)
    return next((entry for entry in config.models if entry.source == asked.source), asked)
