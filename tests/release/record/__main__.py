"""How the fixtures were made: `python -m tests.release.record RELEASE`, in its checkout."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gateway
from gateway.config.file import load_config
from tests.release.describe import cli, python_api, routes
from tests.release.pins import RELEASES
from tests.release.record import classifiers, data_folder, pull, store

RELEASE = sys.argv[1]
FOLDER = RELEASES[RELEASE]


def models(_):
    os.environ["HOME"] = str(FOLDER / "user")
    files = {}
    for path in sorted(FOLDER.glob("models*.json")):
        config = load_config(path)
        entries = {entry.id: entry.model_dump() for entry in config.models}
        files[path.name] = {"settings": config.model_dump(exclude={"models"}), "entries": entries}
    return json.loads(json.dumps(files).replace(str(FOLDER), "$HERE"))


STORED = {
    "e446eac": {"classifiers": classifiers.record, "store": store.record},
    "cc2551d": {"data_folder": data_folder.record, "pull": pull.record},
}
RECORDERS = {
    "python_api": lambda _: python_api.describe(),
    "cli": lambda _: cli.describe(),
    "routes": lambda _: routes.describe(gateway.create_app().openapi()),
    **STORED[RELEASE],
    "models": models,
}

subprocess.run(["git", "diff", "--quiet", RELEASE, "--", "gateway"], check=True)
(FOLDER / "expected").mkdir(exist_ok=True)
for name, recorder in RECORDERS.items():
    if not (path := FOLDER / "expected" / f"{name}.json").exists():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            recorded = recorder(Path(folder))
        path.write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n", "utf-8")
