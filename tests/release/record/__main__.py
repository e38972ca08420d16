"""How the fixtures were made: `python -m tests.release.record`, in a checkout of e446eac."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import gateway
from gateway.config.file import load_config
from tests.release.describe import cli, python_api, routes
from tests.release.pins import FIXTURES
from tests.release.record import classifiers, store

PROPERTIES = ["is_classifier", "allowed_backends"]


def models(_):
    os.environ["HOME"] = str(FIXTURES / "user")
    files = {}
    for name in ("models.json", "models-nulls.json"):
        config = load_config(FIXTURES / name)
        entries = {
            entry.id: entry.model_dump() | {key: getattr(entry, key) for key in PROPERTIES}
            for entry in config.models
        }
        files[name] = {"settings": config.model_dump(exclude={"models"}), "entries": entries}
    return json.loads(json.dumps(files).replace(str(FIXTURES), "$HERE"))


RECORDERS = {
    "python_api": lambda _: python_api.describe(),
    "cli": lambda _: cli.describe(),
    "routes": lambda _: routes.describe(gateway.create_app().openapi()),
    "classifiers": classifiers.record,
    "store": store.record,
    "models": models,
}

subprocess.run(["git", "diff", "--quiet", "e446eac", "--", "gateway"], check=True)
(FIXTURES / "expected").mkdir(exist_ok=True)
for name, recorder in RECORDERS.items():
    if not (path := FIXTURES / "expected" / f"{name}.json").exists():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = folder
            recorded = recorder(Path(folder))
        path.write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n", "utf-8")
