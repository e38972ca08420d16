"""Pulls a file from a mock hub, and notes the record that this leaves."""

import os
import subprocess
import sys

from tests.support.hub import REPOSITORY, fake_hub

SOURCE = f"hf:{REPOSITORY}/model.gguf"


def record(folder):
    with fake_hub({"model.gguf": b"weights"}) as hub:
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(folder / "hub")}
        subprocess.run([sys.executable, "-m", "gateway", "pull", SOURCE], env=env)  # it cannot load
    (path,) = folder.glob("gateway/pulls/*/*.json")
    text = path.read_text().replace(str(folder / "hub"), "$HUB")
    return {"source": SOURCE, "name": path.name, "text": text}
