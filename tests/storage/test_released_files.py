"""The four files of earlier releases move into either database, whole and once."""

import asyncio
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from gateway import GatewayError
from gateway.storage import released
from gateway.storage.people import PeopleStore
from tests.release.pins import RELEASES
from tests.release.servers import unpack
from tests.support.crashes import open_until_killed
from tests.support.forked import FORKS
from tests.support.store import ALL, records_of

TABLES = {"records": "gateway", "labels": "moderation", "reviews": "moderation", "scores": "scores"}


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def old(place):
    """Fills the folder as cc2551d did, and gives each table's rows."""
    unpack(RELEASES["cc2551d"] / "data.tar.xz", place.folder)
    tables = {}
    for table, file in (TABLES | {"usage": "usage"}).items():
        with closing(sqlite3.connect(place.folder / f"{file}.sqlite3")) as connection:
            connection.row_factory = sqlite3.Row
            tables[table] = list(map(dict, connection.execute(f"SELECT * FROM {table}")))
    return tables


def assert_moved(place, old):
    for table in TABLES:
        new = [{name: row[name] for name in old[table][0]} for row in place.rows(table)]
        assert len(new) == len(old[table])
        assert all(row in new for row in old[table])
    total = sum(row["tokens"] for row in old["usage"] if not row["user"])
    assert sum(row["tokens"] for row in place.rows("usage")) == total > 0
    spent = {(row["user_fingerprint"], row["tokens"]) for row in place.rows("accounts")}
    assert spent == {(row["user"], row["tokens"]) for row in old["usage"]}
    assert [path for path in place.folder.glob("*.sqlite3*") if "store" not in path.name] == []


def test_servers_that_start_at_once_move_everything_once(place, old):
    async def start_three(first):
        others = [place.database(), place.database()]
        await asyncio.gather(*(each.open() for each in [first, *others]))
        await asyncio.gather(*(each.close() for each in others))

    place.run(start_three)
    assert_moved(place, old)


@pytest.mark.parametrize("moment", ["migrating", "copying", "deleting"])
def test_a_move_that_is_killed_loses_and_repeats_nothing(place, old, moment):
    process = FORKS.Process(target=open_until_killed, args=(place.folder, place.url, moment))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert_moved(place, old)


def test_an_old_label_goes_with_the_person_it_came_from(place, old):
    labelled = {row["digest"] for row in old["labels"]}
    theirs = [row for row in old["reviews"] if row["digest"] in labelled]
    for user in {row["user"] for row in theirs}:
        place.run(lambda database, user=user: PeopleStore(database).erase(user))
    left = {row["digest"] for row in place.rows("labels")}
    assert left == labelled - {row["digest"] for row in theirs} != labelled


@pytest.mark.parametrize("damage", ["noise", "a later format"])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(place, old, damage):
    path = place.folder / released.ANSWERS
    if damage == "noise":
        path.write_bytes(b"noise" * 1000)
    else:
        execute(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(GatewayError, match=f"{released.ANSWERS} was not moved"):
        place.run(lambda database: records_of(database).answer(old["records"][0]["id"]))
    assert (path.read_bytes(), len(place.rows("labels"))) == (before, len(old["labels"]))


def write_format_1(place):
    place.folder.mkdir()
    execute(place.folder / released.ANSWERS, Path(__file__).with_name("format_1.sql").read_text())


def test_the_first_releases_answers_open_whole(place):
    async def read(database):
        (found,) = await records_of(database).find(ALL, "qwen3", {"team": "支持"})
        assert found["choices"][0]["message"]["content"] == "你好"
        assert (await records_of(database).inputs(found["id"]))[0]["role"] == "user"
        (response,) = await records_of(database, kind="response").find(ALL, None, {})
        assert response["output"][0]["content"][0]["text"] == "你好"

    write_format_1(place)
    place.run(read)


@pytest.mark.parametrize(("first", "left"), [(None, [2, 2, 2]), (10, [2, 1, 0])])
def test_old_rows_take_the_first_servers_term_and_none_is_lost_at_its_start(place, first, left):
    def kept_after(days_later, retention_days):
        with patch("time.time", return_value=now + days_later * 86_400):
            place.run(lambda database: records_of(database, retention_days).store.expire())
        return len(place.rows("records"))

    write_format_1(place)
    now = time.time()
    aged = f"UPDATE records SET created = {now} - iif(kind = 'response', 8, 50) * 86400"
    execute(place.folder / released.ANSWERS, aged)
    assert [kept_after(0, first), kept_after(3, 1), kept_after(11, 1)] == left


def test_a_file_that_an_earlier_server_has_open_waits_for_it_to_stop(place, old):
    with closing(sqlite3.connect(place.folder / released.ANSWERS)) as server:
        server.execute("SELECT count(*) FROM records").fetchall()
        with pytest.raises(SystemExit, match="still using it"):
            place.command("backup", place.folder / "backup")
    assert_moved(place, old)
