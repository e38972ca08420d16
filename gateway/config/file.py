"""Reads models.json. A mistake is reported with its entry, key and cause."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.entry import BUILTIN_PREFIX, HUB_PREFIX
from gateway.config.settings import Config, first_repeated
from gateway.errors import GatewayError, field_path

SHIPPED_CONFIG = Path(__file__).parent.with_name("models.json")
MAX_CONFIG_BYTES = 2**20


def default_config_path() -> Path:
    return own if (own := Path("models.json")).exists() else SHIPPED_CONFIG


def load_config(path: str | Path | None = None) -> Config:
    """Read this file, else ./models.json, else the shipped one."""
    path = default_config_path() if path is None else path
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise ValueError(f"the file is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
        document = _without_nulls(json.loads(content, object_pairs_hook=_object))
    except OSError as error:
        raise GatewayError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise GatewayError(f"{path}: not valid JSON: {error}") from error
    return _validate(document, Path(path).parent, origin=str(path))


def single_model_config(source: str, engine: str = "llama.cpp") -> Config:
    """A configuration of one model, whose id is the last part of its source."""
    entry = {"id": Path(source).absolute().name.removesuffix(".gguf"), "source": source}
    config = _validate(
        {"version": 1, "models": [entry | {"engine": engine}]}, Path(), origin="--model"
    )
    if (
        not source.startswith((HUB_PREFIX, BUILTIN_PREFIX))
        and not Path(config.models[0].source).exists()
    ):
        raise GatewayError(f"{source} does not exist. A hub model is written hf:OWNER/REPO.")
    return config


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := first_repeated([key for key, _ in pairs]):
        raise ValueError(f"the key {repeated!r} appears twice in one object")
    return dict(pairs)


def _without_nulls(value: Any) -> Any:
    """Null means absent, except inside `options`, which are not ours to read."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    present = {key: item for key, item in value.items() if item is not None}
    return {k: item if k == "options" else _without_nulls(item) for k, item in present.items()}


def _validate(document: Any, folder: Path, origin: str) -> Config:
    try:
        return Config.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        lines = []
        for mistake in error.errors():
            cause = mistake["msg"].removeprefix("Value error, ")
            if mistake["type"] == "extra_forbidden":
                cause = "unknown key"
            lines.append(
                ": ".join(filter(None, [origin, *_place(document, mistake["loc"]), cause]))
            )
        raise GatewayError("\n".join(lines)) from error


def _place(document: Any, location: tuple[int | str, ...]) -> list[str]:
    match location:
        case ("models", int(index), *key):
            match document["models"][index]:
                case {"id": str(model_id)}:
                    return [f"entry {model_id!r}", field_path(tuple(key))]
    return [field_path(location)]
