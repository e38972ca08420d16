"""Stories of a full disk. Each runs in a process of its own, given its name and a folder."""

import asyncio
import resource
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import sqlalchemy

from gateway.errors import GatewayError
from gateway.storage.database import Database, counting
from gateway.storage.page import Page
from tests.support.store import records_of

AGE = counting(sqlalchemy.text("UPDATE records SET expires = 0 WHERE id LIKE 'old%'"))


@asynccontextmanager
async def opened(folder):
    database = Database(folder)
    yield records_of(database)
    await database.close()


async def add(records, name, text):
    await records.add({"id": name, "model": "m", "metadata": {}, "text": text}, [])


async def names(records):
    return [each["id"] for each in await records.find(Page(None, 100, False), None, {})]


async def add_until_refused(records):
    for index in range(1000):
        try:
            await add(records, f"small{index}", "s" * 50_000)
        except GatewayError as error:
            return error
    raise AssertionError("the disk never filled")


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def is_on_disk(folder, text):
    return any(text in file.read_bytes() for file in folder.iterdir())


async def delete(folder):
    async with opened(folder) as records:
        await add(records, "large", "private" * 200_000)
        await records.store.database.scrub()
        fill(folder)
        assert (await add_until_refused(records)).status == 507
        fill(folder)
        await records.delete("large")
        assert not is_on_disk(folder, b"private")
        await add(records, "next", "n" * 50_000)
        assert "next" in await names(records)


async def restart(folder):
    async with opened(folder) as records:
        for name in ("deleted", "kept"):
            await add(records, name, name * 50_000)
    fill(folder)
    async with opened(folder) as records:
        await records.delete("deleted")
        assert await names(records) == ["kept"]


async def expire(folder):
    """More has expired than the reserve has room for at once."""
    async with opened(folder) as records:
        for name in ["kept", *(f"old{index}" for index in range(20))]:
            await add(records, name, name[:3] * 30_000)
            await records.store.database.scrub()
        await records.store.database.write(AGE)
    async with opened(folder) as records:
        fill(folder)
        await records.store.expire()
        assert await names(records) == ["kept"]
        assert not is_on_disk(folder, b"oldold")


async def no_writes(folder):
    """Not even the reserve helps. Reads go on, and leave out what has expired."""
    async with opened(folder) as records:
        for name in ("kept", "old"):
            await add(records, name, name)
        await records.store.database.write(AGE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        assert await names(records) == ["kept"]
        assert (await add_until_refused(records)).code == "storage_failed"
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        await add(records, "next", "next")
        await records.store.expire()
        assert await names(records) == ["kept", "next"]
        assert not is_on_disk(folder, b'"old"')


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](Path(sys.argv[2])))
