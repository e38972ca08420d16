"""What is known of this machine's engines and of models that are not loaded."""

import asyncio
from functools import cached_property

from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.adapter import ModelDetails
from gateway.sessions.probe import probe_engines, probe_models
from gateway.sessions.protocol import EngineInfo


class Catalogue:
    def __init__(self) -> None:
        self._details: dict[str, ModelDetails | None] = {}  # by the entry's JSON
        self._probing = asyncio.Lock()

    @cached_property
    def _engines(self) -> asyncio.Task[dict[str, EngineInfo]]:
        return asyncio.create_task(probe_engines())

    async def engines(self) -> dict[str, EngineInfo]:
        return await asyncio.shield(self._engines)

    def known(self, entry: ModelEntry) -> ModelDetails:
        return self._details.get(entry.model_dump_json()) or ModelDetails()

    def learn(self, entry: ModelEntry, details: ModelDetails) -> None:
        self._details[entry.model_dump_json()] = details

    def forget_missing(self) -> None:
        """Their weights may have been pulled since."""
        self._details = {key: details for key, details in self._details.items() if details}

    async def describe(self, entries: list[ModelEntry]) -> list[ModelDetails | None]:
        """None for an entry whose weights are not on disk."""
        keys = [entry.model_dump_json() for entry in entries]
        async with self._probing:
            new = {
                k: entry for k, entry in zip(keys, entries, strict=True) if k not in self._details
            }
            if new:
                found = dict(zip(new, await probe_models(list(new.values())), strict=True))
                self._details = found | self._details
        return [self._details.get(key) for key in keys]

    async def model_for(self, config: Config, model_id: str | None, need: str) -> ModelEntry:
        """The one that is named, else the default or the first that has this capability."""
        if model_id is None and not (config.default_model and need != "embedding"):
            entries = [entry for entry in config.models if not entry.is_classifier]
            for entry in entries if len(entries) > 1 else []:
                (details,) = await self.describe([entry])
                if need in details.capabilities if details else need != "embedding":
                    return entry
        return config.language_model(model_id)
