"""`gateway erase`, `backup` and `restore`. They work on the database while servers run."""

import argparse
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gateway.cli.arguments import Commands, between, command
from gateway.config.folders import prefixes_folder
from gateway.errors import GatewayError

if TYPE_CHECKING:
    from gateway.storage.database import Database

# For each kind: its tables, and what their rows are called.
ERASABLE = {
    "answers": {"records": "Stored answers"},
    "reviews": {"reviews": "Texts for review", "scores": "Rows of score counts"},
    "cache": {},
}
COUNTED = {
    "records": "answers",
    "reviews": "reviews",
    "labels": "labels",
    "keys": "keys",
    "usage": "rows of usage",
}

Result = TypeVar("Result")


def register(commands: Commands) -> None:
    parser = command(commands, "erase", _erase)
    parser.add_argument(
        "kinds",
        nargs="+",
        choices=ERASABLE,
        help="the cache on disk is always erased whole, and also goes with answers",
    )
    age = parser.add_mutually_exclusive_group(required=True)
    age.add_argument("--older-than", type=between(0.0, 100_000.0), metavar="DAYS")
    age.add_argument("--all", dest="older_than", action="store_const", const=0)

    parser = command(commands, "backup", _backup)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")

    parser = command(commands, "restore", _restore)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--force", action="store_true", help="replace all that the database holds")


def with_database(work: "Callable[[Database], Awaitable[Result]]") -> Result:
    import asyncio

    from gateway.storage.database import Database

    async def run() -> Result:
        database = Database.from_environment(logs_failures=False)
        try:
            await database.open()
            result = await work(database)
            await database.scrubbed()
            return result
        finally:
            await database.close()

    return asyncio.run(run())


def _erase(arguments: argparse.Namespace) -> None:
    """Erase users' text before it expires. A server may be running."""
    from gateway.runtime.kv.disk.folder import EVERYTHING, PrefixFolder
    from gateway.storage import schema, terms
    from gateway.storage.erasures import record_erasure

    with_cache = bool({"answers", "cache"} & set(arguments.kinds))

    async def erase(database: "Database") -> None:
        for kind in dict.fromkeys(arguments.kinds):
            for name, rows in ERASABLE[kind].items():
                table = schema.metadata.tables[name]
                count = await terms.delete_older(database, table, arguments.older_than)
                print(f"{rows} erased: {count:,}")
        if with_cache and await database.open():
            await database.write(lambda connection: record_erasure(connection, EVERYTHING))
        if with_cache and prefixes_folder().exists():
            count = PrefixFolder(prefixes_folder()).erase({EVERYTHING: time.time()})
            print(f"Cache files erased: {count:,}")
        for failure in database.unimported.values():
            raise failure

    with_database(erase)


def _backup(arguments: argparse.Namespace) -> None:
    """Write the whole database to one file. A server may be running."""
    from gateway.storage.backup import back_up

    path: Path = arguments.file
    if not path.parent.is_dir() or path.is_dir():
        raise GatewayError(f"{path} should be a file in a folder that exists.")
    if path.exists() and not arguments.force:
        raise GatewayError(f"{path} exists. --force replaces it.")
    counts = with_database(lambda database: back_up(database, path))
    print(f"Wrote {path} ({_summary(counts)}).")


def _restore(arguments: argparse.Namespace) -> None:
    """Load a backup into the database, of either kind. A server may be running."""
    from gateway.storage.backup import restore

    path, force = arguments.file, arguments.force
    counts = with_database(lambda database: restore(database, path, overwrite=force))
    print(f"Restored {path} ({_summary(counts)}).")


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{rows}: {counts[table]:,}" for table, rows in COUNTED.items())
