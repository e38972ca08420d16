"""Keeps a classifier's last good refit in the data folder, so that a restart begins with it."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from dataclasses import dataclass

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gateway.config.folders import data_folder
from gateway.engines.classifier.cascade import Cascade
from gateway.engines.classifier.learning.correction import Correction

FORMAT = "1"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refit:
    correction: Correction
    label_ids: frozenset[str]


class SavedRefit:
    """The file is a cache: one that is missing, damaged or for other weights is fitted again."""

    def __init__(self, model_id: str, load_key: str) -> None:
        name = hashlib.sha256(model_id.encode()).hexdigest()[:16]
        self._path = data_folder() / "refits" / f"{name}.safetensors"
        self._load_key = load_key

    def load(self, base: Cascade) -> Refit | None:
        try:
            with safe_open(self._path, "numpy") as file:
                about = file.metadata() or {}
                if (about.get("format"), about.get("base")) != (FORMAT, self._fingerprint(base)):
                    return None
                weights = map(file.get_tensor, ["ngram_weights", "feature_weights"])
                return Refit(Correction(*weights), frozenset(json.loads(about["labels"])))
        except (OSError, SafetensorError):
            return None

    def replace(self, base: Cascade, refit: Refit | None) -> None:
        unfinished = self._path.with_suffix(f".{os.getpid()}")
        try:
            if not refit:
                self._path.unlink(missing_ok=True)
                return
            labels = json.dumps(sorted(refit.label_ids))
            about = {"format": FORMAT, "base": self._fingerprint(base), "labels": labels}
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            unfinished.write_bytes(save(vars(refit.correction), about))
            unfinished.replace(self._path)
        except OSError as error:
            logger.warning("The ad filter's refit was not saved: %s", error.strerror)
            with suppress(OSError):
                unfinished.unlink()

    def _fingerprint(self, base: Cascade) -> str:
        digest = hashlib.sha256(f"{self._load_key} {base.stages}".encode())
        if base.ngrams:  # a built-in's name stays when its weights change
            digest.update(base.ngrams.weights.tobytes())
        return digest.hexdigest()
