"""`gateway keys`. It changes the database, and running servers follow within a second."""

import argparse
import getpass
import json
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from gateway.access.settings import MOST_GRACE_SECONDS, KeyName, KeySettings, iso_time
from gateway.cli.arguments import Commands, add_config, between, command, read_config
from gateway.cli.store import with_database
from gateway.errors import GatewayError, field_path

if TYPE_CHECKING:
    from gateway.access.keys import Keys
    from gateway.storage.database import Database

Result = TypeVar("Result")


def register(commands: Commands) -> None:
    about = "Make, change, rotate and revoke named API keys."
    parser = commands.add_parser("keys", help=about, description=about)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    command(actions, "list", _list)
    for name, run in [("create", _create), ("adopt", _adopt), ("change", _change)]:
        _add_settings(command(actions, name, run))
    rotate = command(actions, "rotate", _rotate)
    rotate.add_argument("name", metavar="NAME")
    rotate.add_argument(
        "--grace-seconds",
        type=between(0, MOST_GRACE_SECONDS),
        default=0,
        metavar="N",
        help="how long the old secret goes on working",
    )
    command(actions, "revoke", _revoke).add_argument("name", metavar="NAME")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, **options: Any) -> None:
        parser.add_argument(flag, default=argparse.SUPPRESS, **options)

    parser.add_argument("name", metavar="NAME")
    add_config(parser)
    add("--models", nargs="*", metavar="ID", help="the only ones that it may use; with none, all")
    add("--rate-limits", type=_json, metavar="JSON", help="as in models.json, or null")
    add("--expires-at", metavar="TIME", help="such as 2030-01-31, in UTC; or never")
    add("--moderation", choices=["off", "score", "block", "default"], help="the pre-filter's mode")
    add("--client", type=_client, metavar="NAME", help="its framework, as in models.json, or null")
    add("--replies", type=_json, metavar="JSON", help="as in models.json, or null")
    add("--permissions", nargs="*", choices=["metrics", "models"])


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None


def _client(text: str) -> Any:
    return _json(text) if text == "null" or text.startswith("{") else text


def _list(_: argparse.Namespace) -> None:
    """List the named keys."""
    from tabulate import tabulate

    async def described(keys: "Keys") -> list[dict[str, Any]]:
        await keys.reload()
        return keys.described()

    rows = [
        [
            key["name"],
            " ".join(key["models"] or ["all"]),
            "never" if key["expires_at"] is None else iso_time(key["expires_at"]),
            key["moderation"] or "default",
            " ".join(key["permissions"]),
            json.dumps(key["rate_limits"]) if key["rate_limits"] else "default",
        ]
        for key in _with_keys(described)
    ]
    headers = ["name", "models", "expires", "moderation", "permissions", "rate limits"]
    print(tabulate(rows, headers, disable_numparse=True) if rows else "There are no named keys.")


def _create(arguments: argparse.Namespace) -> None:
    """Make a key, and print its secret once. From the first one on, the server needs a key."""
    settings, config = _settings(arguments), read_config(arguments)
    print(_with_keys(lambda keys: keys.create(arguments.name, settings, config)))


def _adopt(arguments: argparse.Namespace) -> None:
    """Give a name to a key of GATEWAY_API_KEY's, which is read from standard input."""
    settings, config = _settings(arguments), read_config(arguments)
    secret = getpass.getpass("The key: ") if sys.stdin.isatty() else sys.stdin.readline(4096)
    if "," in secret:
        raise GatewayError("That is a list of keys. Adopt them one at a time.")
    _with_keys(lambda keys: keys.adopt(arguments.name, secret, settings, config))


def _change(arguments: argparse.Namespace) -> None:
    """Replace the settings that are given."""
    settings, config = _settings(arguments), read_config(arguments)
    _with_keys(lambda keys: keys.change(arguments.name, settings, config))


def _rotate(arguments: argparse.Namespace) -> None:
    """Give a key a new secret, and print it."""
    print(_with_keys(lambda keys: keys.rotate(arguments.name, arguments.grace_seconds)))


def _revoke(arguments: argparse.Namespace) -> None:
    """End a key. What it stored stays with its name."""
    _with_keys(lambda keys: keys.revoke(arguments.name))


def _settings(arguments: argparse.Namespace) -> KeySettings:
    given = {k: v for k, v in vars(arguments).items() if k in KeySettings.model_fields}
    for name, cleared in [("models", []), ("expires_at", "never"), ("moderation", "default")]:
        if given.get(name) == cleared:
            given[name] = None
    try:
        TypeAdapter(KeyName).validate_python(arguments.name)
        return KeySettings.model_validate(given)
    except ValidationError as error:
        mistake = error.errors()[0]
        cause = mistake["msg"].removeprefix("Value error, ")
        raise GatewayError(f"{field_path(mistake['loc']) or 'name'}: {cause}.") from None


def _with_keys(work: "Callable[[Keys], Awaitable[Result]]") -> Result:
    from gateway.access.keys import Keys
    from gateway.storage.keys import KeyStore

    def run(database: "Database") -> Awaitable[Result]:
        print(f"Using {database.backend.name}", file=sys.stderr)  # a service may have another
        return work(Keys(KeyStore(database)))

    return with_database(run)
