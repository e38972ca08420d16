"""Files that the release accepted are still read, to the same values."""

import json
import shutil

import pytest

import gateway
from gateway.config.file import load_config
from tests.release.pins import ENGINES, RELEASES, losses, pinned_in_each
from tests.support.server import write_config

THEN = pinned_in_each("models")


def read_like(expected, value):
    """The attributes that `expected` names, be they fields or properties by now."""
    if isinstance(expected, dict) and not isinstance(value, dict | None):
        return {key: read_like(inner, getattr(value, key)) for key, inner in expected.items()}
    return list(value) if isinstance(value, tuple) else value


@pytest.fixture(params=THEN)
def pin(request):
    return request.param


@pytest.fixture
def path(pin, tmp_path, monkeypatch):
    release, name = pin.split()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.syspath_prepend(ENGINES)
    return shutil.copyfile(RELEASES[release] / name, tmp_path / name)


def test_an_app_is_built_from_it(path):
    assert callable(gateway.create_app(path))
    assert callable(gateway.create_app(config=str(path)))


def test_the_top_level_values(pin, path):
    expected = THEN[pin]["settings"]
    assert losses(expected, read_like(expected, load_config(path))) == []


def test_the_values_of_each_entry(pin, path):
    expected = json.loads(json.dumps(THEN[pin]["entries"]).replace("$HERE", str(path.parent)))
    entries = load_config(path).models
    assert [entry.id for entry in entries] == list(expected)
    assert all(isinstance(entry, gateway.ModelEntry) for entry in entries)
    assert losses(expected, {e.id: read_like(expected[e.id], e) for e in entries}) == []


@pytest.mark.parametrize(("size", "value"), [(4096, 4096), ("4096", 4096), ("12 GB", 12 * 10**9)])
def test_each_way_to_write_a_size(tmp_path, size, value):
    path = write_config(tmp_path, [{"id": "a", "source": "a.gguf"}], memory_limit=size)
    assert load_config(path).memory_limit == value
