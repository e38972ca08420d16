"""Where the server keeps what users store."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    folder = os.environ.get("GATEWAY_DATA_DIR") or platformdirs.user_data_dir("gateway")
    return Path(folder).expanduser().absolute()


def prefixes_folder() -> Path:
    return data_folder() / "prefixes"
