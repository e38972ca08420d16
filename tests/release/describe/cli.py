"""The commands and their arguments as plain data."""

import argparse
from unittest.mock import patch

import pytest

from gateway.cli import main


class Built(BaseException):
    """Carries the parser out of `main`, before any command runs."""


def parser():
    def stop(self, *_, **__):
        raise Built(self)

    with (
        patch.object(argparse.ArgumentParser, "parse_known_args", stop),
        pytest.raises(Built) as built,
    ):
        main([])
    return built.value.args[0]


def describe(command=None, name="gateway"):
    """By command, its arguments. A positional one goes by its number: no one types its name."""
    own, below, position = {}, {}, 0
    for action in (command or parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subcommand in action.choices.items():
                below |= describe(subcommand, f"{name} {word}")
            continue
        position += not action.option_strings
        for flag in action.option_strings or [f"#{position}"]:
            own[flag] = {
                "values": action.nargs,
                "repeats": isinstance(action, argparse._AppendAction),
                "default": action.default,
                "required": action.required,
                "choices": action.choices and list(action.choices),
            }
    return {name: own} | below
