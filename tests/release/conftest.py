import pytest

from tests.release.servers import KEYS, WITNESS, copy_store, serve_everything, serve_on


@pytest.fixture(scope="session")
def open_server(tmp_path_factory):
    """No API key, the frozen engines and classifiers, and a copy of the store."""
    copy_store(folder := tmp_path_factory.mktemp("release-open"))
    with serve_everything(folder) as server:
        yield server


@pytest.fixture(scope="session")
def keyed_server(tmp_path_factory):
    copy_store(folder := tmp_path_factory.mktemp("release-keyed"))
    with serve_on(folder, [WITNESS], KEYS) as server:
        yield server
