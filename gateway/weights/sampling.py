"""The sampling that a model's maker recommends, in generation_config.json and in a GGUF."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.sampling.settings import Sampling
from gateway.weights.json_file import read_optional_json

GGUF_KEYS = {
    "temperature": "general.sampling.temp",
    "top_k": "general.sampling.top_k",
    "top_p": "general.sampling.top_p",
    "min_p": "general.sampling.min_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
}

logger = logging.getLogger(__name__)


def sampling_metadata(folder: Path) -> dict[str, float]:
    config = read_optional_json(folder / "generation_config.json", dict[str, Any])
    settings = _valid({name: config.get(name) for name in GGUF_KEYS})
    return {GGUF_KEYS[name]: value for name, value in settings.items() if value >= 0}


def recommended_sampling(metadata: Callable[[str], str | None]) -> dict[str, float]:
    return _valid({name: metadata(key) for name, key in GGUF_KEYS.items()})


def _valid(values: dict[str, Any]) -> dict[str, float]:
    """Return the values that a request could have. An invalid one is dropped with a warning."""
    settings = {}
    for name, value in values.items():
        if value is not None:
            try:
                settings[name] = getattr(Sampling.model_validate({name: value}, strict=False), name)
            except ValueError:
                logger.warning("the model's own %s, %r, is out of range, and unused", name, value)
    return settings
