"""`gateway erase`."""

import argparse
import asyncio

from gateway.cli.arguments import Commands, between, command
from gateway.config.folders import data_folder, prefixes_folder
from gateway.storage import moderation, records, scores, terms
from gateway.storage.database import Database

# For each kind: what its rows are called, and their file, migrations and table.
TABLES = {
    "answers": [("stored answers", records.FILE_NAME, records.MIGRATIONS, "records")],
    "reviews": [
        ("texts for review", moderation.FILE_NAME, moderation.MIGRATIONS, "reviews"),
        ("rows of score counts", scores.FILE_NAME, scores.MIGRATIONS, "scores"),
    ],
    "cache": [],
}


def register(commands: Commands) -> None:
    parser = command(commands, "erase", _erase)
    parser.add_argument(
        "kinds",
        nargs="+",
        choices=TABLES,
        help="the cache on disk is always erased whole, and also goes with answers",
    )
    age = parser.add_mutually_exclusive_group(required=True)
    age.add_argument("--older-than", type=between(0.0, 100_000.0), metavar="DAYS")
    age.add_argument("--all", dest="older_than", action="store_const", const=0)


def _erase(arguments: argparse.Namespace) -> None:
    """Erase users' text from the data folder before it expires. A server may be running."""
    from gateway.runtime.kv.disk.folder import EVERYTHING, PrefixFolder

    asyncio.run(_erase_rows(arguments.kinds, arguments.older_than))
    if {"answers", "cache"} & set(arguments.kinds) and prefixes_folder().exists():
        print(f"Cache files erased: {PrefixFolder(prefixes_folder()).erase(EVERYTHING):,}")


async def _erase_rows(kinds: list[str], days: float) -> None:
    for kind in dict.fromkeys(kinds):
        for name, file_name, migrations, table in TABLES[kind]:
            database = Database(data_folder() / file_name, migrations)
            try:
                count = await terms.delete_older(database, table, days)
                await database.flushed()
            finally:
                await database.close()
            print(f"{name.capitalize()} erased: {count:,}")
