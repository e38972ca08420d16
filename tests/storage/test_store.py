"""Stored answers, on both databases."""

import asyncio
import threading
import time
from unittest.mock import patch

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from gateway import GatewayError
from gateway.storage import migrations, schema
from gateway.storage.database import Database, counting
from tests.support.store import ALL, answer, records_of


def test_the_migrations_make_the_schema(place):
    def inspect(connection):
        changes = compare_metadata(MigrationContext.configure(connection), schema.metadata)
        return migrations.revision_of(connection), changes

    assert place.run(lambda database: database.write(inspect)) == (schema.REVISION, [])


def test_a_later_format_is_left_alone(place):
    later = text("UPDATE alembic_version SET version_num = '99'")
    place.run(lambda database: database.write(counting(later)))
    before = place.on_disk()
    with pytest.raises(GatewayError, match="format 99"):
        place.run(lambda database: records_of(database).add(answer("a"), []))
    assert place.on_disk() == before


@given(st.text("\0\x0101a"))
def test_any_text_survives_the_escape_for_postgresql(value):
    stored = schema.AnyText().process_bind_param(value, None)
    assert "\0" not in stored
    assert schema.AnyText().process_result_value(stored, None) == value


def test_a_record_keeps_the_term_that_it_was_written_with(place):
    def kept_after(days_later, retention_days):
        with patch("time.time", return_value=time.time() + days_later * 86_400):
            place.run(lambda database: records_of(database, retention_days).store.expire())
        return {row["id"] for row in place.rows("records")}

    async def fill(database):
        await records_of(database).add(answer("asked"), [])
        await records_of(database).add(answer("unasked"), [], was_asked=False)
        await records_of(database, 2).add(answer("two"), [])
        await records_of(database, 90).add(answer("ninety"), [], was_asked=False)

    place.run(fill)
    assert kept_after(1.9, 1) == {"asked", "unasked", "two", "ninety"}
    assert kept_after(29.9, None) == {"asked", "unasked", "ninety"}
    assert kept_after(30.1, 1000) == {"asked", "ninety"}
    assert kept_after(10_000, 1) == {"asked"}


def test_a_search_follows_metadata_as_it_changes_and_finds_only_its_owners(place):
    async def work(database):
        async def found(**pairs):
            return [each["id"] for each in await mine.find(ALL, None, pairs)]

        mine, theirs = records_of(database, owner="me"), records_of(database, owner="them")
        await mine.add(answer("a", team="x\0", size=0), [], user="\0")
        await mine.add(answer("b", team="x\0", tier="1"), [])
        await theirs.add(answer("c", team="x\0"), [])
        assert (await found(team="x\0"), await found(team="x\0", tier="1")) == (["a", "b"], ["b"])
        await mine.set_metadata("a", {"tier": "1"})
        await theirs.set_metadata("b", {})
        assert (await found(team="x\0"), await found(tier="1")) == (["b"], ["a", "b"])
        await mine.delete("b")
        with pytest.raises(GatewayError, match="No stored"):
            await mine.answer("\0")

    place.run(work)
    assert [row["id"] for row in place.rows("record_tags")].count("b") == 0


def test_one_keys_slow_reads_hold_up_no_write_and_no_other_key(place):
    async def work(database):
        await records_of(database).store.check()
        gate = threading.Event()
        slow = [database.read(lambda _: gate.wait(30), None, owner="flood") for _ in range(8)]
        slow = asyncio.gather(*slow)
        try:
            other = records_of(database, owner="other")
            await other.add(answer("a"), [])
            assert await other.answer("a") == answer("a")
            assert not slow.done()
        finally:
            gate.set()
        assert await slow == [True] * 8

    place.run(work)


def test_servers_that_start_together_on_a_new_database_all_store(place):
    async def work(first):
        others = [place.database() for _ in range(5)]
        stores = list(map(records_of, [first, *others]))
        try:
            await asyncio.gather(*(each.add(answer(str(n)), []) for n, each in enumerate(stores)))
        finally:
            await asyncio.gather(*(each.close() for each in others))

    place.run(work)
    assert len(place.rows("records")) == 6


@pytest.mark.parametrize(
    "url", ["", "mysql://u:hunter2@h/d", "hunter2", "postgresql://u:hunter2@h:x/d"]
)
def test_a_wrong_address_is_refused_without_its_password(tmp_path, url):
    with pytest.raises(GatewayError, match="GATEWAY_DATABASE_URL") as refusal:
        Database(tmp_path, url)
    assert "hunter2" not in str(refusal.value)


def test_a_write_that_is_alone_keeps_other_servers_out_until_it_ends(place):
    async def work(database):
        entered, gate, other = threading.Event(), threading.Event(), place.database()
        await records_of(other).store.check()
        first = asyncio.create_task(
            database.write(lambda _: entered.set() or gate.wait(30), alone=True)
        )
        await asyncio.to_thread(entered.wait)
        second = asyncio.create_task(other.write(lambda _: gate.is_set()))
        await asyncio.wait([second], timeout=0.2)
        gate.set()
        assert await asyncio.gather(first, second) == [True, True]
        await other.close()

    place.run(work)
