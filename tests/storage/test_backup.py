"""`gateway backup` and `restore`, from either database to either."""

import stat

import pytest

from gateway.storage import backup
from gateway.storage.people import PeopleStore
from tests.release.pins import RELEASES
from tests.release.servers import unpack
from tests.support.store import Place, answer, records_of


def contents(place):
    return {table.name: place.rows(table.name) for table in backup.TABLES}


@pytest.fixture
def saved(place, tmp_path):
    """A backup with rows in every table."""

    async def fill(database):
        await records_of(database).add(answer("odd", 10**5, team="\0"), [], user="\0\x01é")
        await PeopleStore(database).set_standing("ann", "*", {"standing": "banned"})

    unpack(RELEASES["cc2551d"] / "data.tar.xz", place.folder)
    place.run(fill)
    place.command("keys", "create", "bot")
    place.command("backup", path := tmp_path / "a backup?#%.db")
    return path


@pytest.mark.parametrize("to", ["sqlite", "postgres"])
def test_everything_comes_back(place, saved, tmp_path, request, to):
    url = request.getfixturevalue("postgres").new_database() if to == "postgres" else None
    (target := Place(tmp_path / "new", url)).command("restore", saved)
    assert contents(target) == contents(place)
    assert all(contents(target).values())
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_nothing_is_overwritten_unasked_or_half_restored(place, saved, tmp_path, monkeypatch):
    def refused(cause, *command):
        with pytest.raises(SystemExit, match=cause):
            place.command(*command)
        assert (contents(place), saved.read_bytes()) == (later, whole)

    then, whole, bad = contents(place), saved.read_bytes(), tmp_path / "bad"
    place.command("keys", "create", "later")
    later = contents(place)
    refused("already has data.*--force", "restore", saved)
    refused("exists. --force", "backup", saved)
    refused("absent", "restore", tmp_path / "absent")
    flipped = whole.replace(b"aaaa", b"aaab", 1)
    for content, cause in [(b"", "not made by"), (whole[:-999], "cut short"), (flipped, "damaged")]:
        bad.write_bytes(content)
        refused(f"bad .*{cause}", "restore", bad, "--force")
    with monkeypatch.context() as patch:
        patch.setattr(backup, "TABLES", backup.TABLES * 2)  # so that it fails half way
        with pytest.raises(SystemExit, match=r"(?i)unique"):
            place.command("restore", saved, "--force")
    assert contents(place) == later
    place.command("restore", saved, "--force")
    assert contents(place) == then


def test_an_absent_store_gives_no_empty_backup(tmp_path):
    with pytest.raises(SystemExit, match="nothing to back up"):
        Place(tmp_path / "mistyped").command("backup", tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []
