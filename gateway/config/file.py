"""Reads models.json. A mistake is reported with its entry, key and cause."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.config.entry import BUILTIN_PREFIX, MAX_ID, ModelEntry
from gateway.config.hub_name import HUB_PREFIX, is_address
from gateway.config.ollama import OLLAMA_PREFIX, OllamaModel, advice_on_name, find_pulled
from gateway.config.settings import Config, Moderation, first_repeated
from gateway.config.traits import engine_traits
from gateway.errors import GatewayError, field_path

SHIPPED_CONFIG = Path(__file__).parent.with_name("models.json")
MAX_CONFIG_BYTES = 2**20
OPAQUE_KEYS = ("options", "chat_template_kwargs")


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
    """Build a configuration of one model, whose id is the last part of its source."""
    if not os.path.lexists(source) and "/" not in source and find_pulled(OLLAMA_PREFIX + source):
        source = OLLAMA_PREFIX + source
    config = _config_of(source, engine, origin="--model")
    _require(config.models[0].source)
    return config


def with_keys(config: Config, **keys: Any) -> Config:
    """Return the configuration with these keys set in its default entry, as flags do."""
    entry = config.entry(None)
    document = {"version": 1, "models": [entry.model_dump(exclude_unset=True) | keys]}
    (changed,) = _validate(document, Path(), origin="the flags").models
    if changed.mmproj != entry.mmproj:
        _require(changed.mmproj or "")
    models = [changed if each is entry else each for each in config.models]
    return config.model_copy(update={"models": models})


def with_prefilter(config: Config, name: str) -> Config:
    """Return the configuration with another classifier as its pre-filter, under the same policy.

    `name` is the id of one of its classifiers, else of a shipped one, else a source.
    """
    entry, models = _classifier_named(name, config), config.models
    if entry not in models:
        while any(entry.id in other.names for other in models):
            entry = entry.model_copy(update={"id": f"{entry.id}-moderation"})
        models = [*models, entry]
    policy = config.moderation or Moderation(model=entry.id)
    moderation = policy.model_copy(update={"model": entry.id})
    return config.model_copy(update={"models": models, "moderation": moderation})


def _require(source: str) -> None:
    if source.startswith(OLLAMA_PREFIX):
        OllamaModel.find(source.removeprefix(OLLAMA_PREFIX))
    elif not (source.startswith((HUB_PREFIX, BUILTIN_PREFIX)) or Path(source).exists()):
        raise GatewayError(f"{source} does not exist. {advice_on_name(source)}.")


def _classifier_named(name: str, config: Config) -> ModelEntry:
    entries = [*config.models, *load_config(SHIPPED_CONFIG).models]
    classifiers = [entry for entry in entries if entry.is_classifier]
    for entry in classifiers:
        if entry.id == name:
            return entry
    builtins = engine_traits("classifier").builtin_sources
    is_folder = bool(name) and os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112
    if name in builtins or name.startswith(HUB_PREFIX) or is_address(name) or is_folder:
        return _config_of(name, "classifier", origin="--moderation").models[0]
    choices = dict.fromkeys([*(entry.id for entry in classifiers), *builtins])
    raise GatewayError(
        f"--moderation: {name!r} is not a classifier. "
        f"The choices are: {', '.join(choices)}, a folder, or hf:OWNER/REPO."
    )


def _config_of(source: str, engine: str, origin: str) -> Config:
    def validated(model_id: str, **names: Any) -> Config:
        entry = {"id": model_id, "source": source, "engine": engine, **names}
        return _validate({"version": 1, "models": [entry]}, Path(), origin)

    located = validated(source[-MAX_ID:] or "model").models[0]
    name, aliases = Path(located.source).name, []
    if hub := located.hub_name:
        name = Path(str(replace(hub, revision=None))).name
        aliases = [source] if len(source) <= MAX_ID else []  # clients ask for what was typed
    elif source.startswith(OLLAMA_PREFIX):
        name = source.removeprefix(OLLAMA_PREFIX)[-MAX_ID:] or "model"
    return validated(name.removesuffix(".gguf"), aliases=aliases)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := first_repeated([key for key, _ in pairs]):
        raise ValueError(f"the key {repeated!r} appears twice in one object")
    return dict(pairs)


def _without_nulls(value: Any) -> Any:
    """Drop keys whose value is null, except inside objects that are passed on unread."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    present = {key: item for key, item in value.items() if item is not None}
    return {k: item if k in OPAQUE_KEYS else _without_nulls(item) for k, item in present.items()}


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
