import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def clients():
    """An environment of their own, since they pin other versions of what the server uses."""
    if not (folder := os.environ.get("GATEWAY_TEST_CLIENTS")):
        pytest.skip("scripts/test-clients installs the heavy clients and runs this")
    return Path(folder).absolute()
