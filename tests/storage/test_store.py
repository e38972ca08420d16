import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock, patch

import pytest

from gateway import GatewayError
from gateway.storage import database
from gateway.storage.database import Database
from gateway.storage.page import Page
from gateway.storage.records import MIGRATIONS, Records, Store

ALL = Page(None, 100, newest_first=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gateway.sqlite3"


def using(path, work, days=None, kind="completion"):
    async def run():
        store = Store(Database(path, MIGRATIONS), lambda: days, AsyncMock())
        try:
            return await work(Records(store, "", kind))
        finally:
            await store.database.close()

    return asyncio.run(run())


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def answer(name, size=0):
    return {"id": name, "model": "m", "metadata": {}, "text": "a" * size}


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


def test_format_1_opens_whole(path):
    execute(path, Path(__file__).with_name("format_1.sql").read_text())
    (found,) = using(path, lambda records: records.find(ALL, "qwen3", {"team": "支持"}))
    assert found["choices"][0]["message"]["content"] == "你好"
    assert using(path, lambda records: records.inputs(found["id"]))[0]["role"] == "user"
    (response,) = using(path, lambda records: records.find(ALL, None, {}), kind="response")
    assert response["output"][0]["content"][0]["text"] == "你好"


def test_a_later_format_is_left_alone(path):
    execute(path, "PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(GatewayError, match="format 99"):
        using(path, lambda records: records.add(answer("a"), []))
    assert path.read_bytes() == before


def kept_after(path, days_later, retention_days):
    """The ids that a server with this setting leaves, so many days from now."""

    async def work(records):
        await records.store.expire()
        return [row_id for (row_id,) in await records.store.query("SELECT id FROM records")]

    with patch("time.time", return_value=time.time() + days_later * 86_400):
        return set(using(path, work, retention_days))


def test_a_record_keeps_the_term_that_it_was_written_with(path):
    using(path, lambda records: records.add(answer("asked"), []))
    using(path, lambda records: records.add(answer("unasked"), [], was_asked=False))
    using(path, lambda records: records.add(answer("two"), []), days=2)
    using(path, lambda records: records.add(answer("ninety"), [], was_asked=False), days=90)
    assert kept_after(path, 1.9, 1) == {"asked", "unasked", "two", "ninety"}
    assert kept_after(path, 29.9, None) == {"asked", "unasked", "ninety"}
    assert kept_after(path, 30.1, 1000) == {"asked", "ninety"}
    assert kept_after(path, 10_000, 1) == {"asked"}


@pytest.mark.parametrize(("first", "left"), [(None, [2, 2, 2]), (10, [2, 1, 0])])
def test_format_1_takes_the_first_servers_term_and_loses_nothing_at_its_start(path, first, left):
    execute(path, Path(__file__).with_name("format_1.sql").read_text())
    now = time.time()
    execute(path, f"UPDATE records SET created = {now} - iif(kind = 'response', 8, 50) * 86400")
    counts = [len(kept_after(path, 0, first)), *(len(kept_after(path, n, 1)) for n in (3, 11))]
    assert counts == left


def test_a_full_disk_is_an_error_and_loses_nothing(path):
    async def fill(records):
        await records.add(answer("kept"), [])
        await records.store.query("PRAGMA max_page_count = 20")
        with pytest.raises(GatewayError, match="full") as refusal:
            await records.add(answer("lost", 10**6), [])
        assert refusal.value.status == 507
        return await records.find(ALL, None, {})

    assert using(path, fill) == [answer("kept")]


def test_deleted_text_is_in_no_file(path):
    async def work(records):
        await records.add(answer("a", 500), [])
        await records.delete("a")
        return on_disk(path)

    assert b"a" * 100 not in using(path, work)


def test_what_is_stored_after_the_file_was_removed_is_kept(path):
    async def work(records):
        await records.add(answer("a"), [])
        for file in path.parent.iterdir():
            file.unlink()
        await records.add(answer("b"), [])

    using(path, work)
    assert using(path, lambda records: records.answer("b")) == answer("b")


def test_expired_text_is_in_no_file(path):
    async def work(records):
        await records.add(answer("old", 500), [])
        await records.store.query("UPDATE records SET expires = expires - 3 * 86400")
        assert b"a" * 100 in on_disk(path)
        await records.store.expire()
        return on_disk(path)

    assert b"a" * 100 not in using(path, work, days=2)


def test_servers_that_start_together_on_a_new_folder_all_store(path):
    async def run():
        databases = [Database(path, MIGRATIONS) for _ in range(8)]
        stores = [
            Records(Store(each, lambda: None, AsyncMock()), "", "completion") for each in databases
        ]
        try:
            await asyncio.gather(*(each.add(answer(str(n)), []) for n, each in enumerate(stores)))
            return await stores[0].find(ALL, None, {})
        finally:
            await asyncio.gather(*(each.close() for each in databases))

    assert len(asyncio.run(run())) == 8


def test_an_outside_reader_does_not_stall_a_delete_and_the_text_goes_after_it(path, monkeypatch):
    async def work(records):
        await records.add(answer("a", 500), [])
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM records;")
            async with asyncio.timeout(10):  # far less than a wait for the lock
                await records.delete("a")
                await records.add(answer("b"), [])
            assert await records.find(ALL, None, {}) == [answer("b")]
            assert b"a" * 100 in path.with_name(f"{path.name}-wal").read_bytes()
        async with asyncio.timeout(10):
            while b"a" * 100 in on_disk(path):  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    monkeypatch.setattr(database, "LOCK_WAIT_MS", 30_000)
    monkeypatch.setattr(database, "FLUSH_RETRY_SECONDS", 0.01)
    using(path, work)
