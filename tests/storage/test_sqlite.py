"""What only a file of our own can promise."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from gateway import GatewayError
from gateway.storage import database as databases
from gateway.storage import sqlite
from gateway.storage.database import FILE_NAME, counting
from tests.support.store import ALL, Place, answer, records_of

TEXT = b"a" * 100


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


def test_a_read_makes_no_file(place):
    assert place.rows("records") == list(place.folder.iterdir()) == []


def test_a_full_disk_is_an_error_and_loses_nothing(place):
    async def fill(database):
        records = records_of(database)
        await records.add(answer("kept"), [])
        await database.write(lambda db: db.exec_driver_sql("PRAGMA max_page_count = 80").all())
        with pytest.raises(GatewayError, match="full") as refusal:
            await records.add(answer("lost", 10**6), [])
        assert refusal.value.status == 507
        return await records.find(ALL, None, {})

    assert place.run(fill) == [answer("kept")]


def test_deleted_text_is_in_no_file(place):
    async def work(database):
        await records_of(database).add(answer("a", 500), [])
        await records_of(database).delete("a")
        return place.on_disk()

    assert TEXT not in place.run(work)


def test_expired_text_is_in_no_file(place):
    async def work(database):
        records = records_of(database, 2)
        await records.add(answer("old", 500), [])
        await database.write(counting(text("UPDATE records SET expires = expires - 3 * 86400")))
        assert TEXT in place.on_disk()
        await records.store.expire()
        return place.on_disk()

    assert TEXT not in place.run(work)


def test_what_is_stored_after_the_file_was_removed_is_kept(place):
    async def work(database):
        await records_of(database).add(answer("a"), [])
        for file in place.folder.iterdir():
            file.unlink()
        await records_of(database).add(answer("b"), [])

    place.run(work)
    assert [row["id"] for row in place.rows("records")] == ["b"]


def test_an_outside_reader_does_not_stall_a_delete_and_the_text_goes_after_it(place, monkeypatch):
    async def work(database):
        records = records_of(database)
        await records.add(answer("a", 500), [])
        with closing(sqlite3.connect(place.folder / FILE_NAME)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM records;")
            async with asyncio.timeout(10):  # far less than a wait for the lock
                await records.delete("a")
                await records.add(answer("b"), [])
            assert await records.find(ALL, None, {}) == [answer("b")]
            assert TEXT in (place.folder / f"{FILE_NAME}-wal").read_bytes()
        await asyncio.wait_for(database.scrubbed(), 10)
        assert TEXT not in place.on_disk()

    monkeypatch.setattr(sqlite, "LOCK_WAIT_MS", 30_000)
    monkeypatch.setattr(databases, "SCRUB_RETRY_SECONDS", 0.01)
    place.run(work)


def test_a_damaged_file_is_named(place):
    (place.folder / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(GatewayError, match=f"{FILE_NAME} failed: file is not a database"):
        place.rows("keys")
