"""What is known of this machine's engines and of models that are not loaded."""

import asyncio
import re

from cachetools import LRUCache, TTLCache

from gateway.config.entry import ModelEntry
from gateway.config.settings import Config
from gateway.engines.adapter import ModelDetails
from gateway.sessions.probe import probe_engines, probe_models
from gateway.sessions.protocol import EngineInfo, Finding

KNOWN_MODELS = 4096
RETRY_SECONDS = 60  # until a model that crashed the probe is tried again
# What the name of a model that is not yet downloaded may say of it.
RETRIEVAL_NAMES = {
    "rerank": re.compile("rerank|cross-encoder", re.IGNORECASE),
    "embedding": re.compile(r"embed|sentence-transformers|minilm|\b(bge|gte|e5)\b", re.IGNORECASE),
}


class Catalogue:
    def __init__(self) -> None:
        self._details: LRUCache[str, Finding] = LRUCache(KNOWN_MODELS)  # by load key
        self._crashed: TTLCache[str, bool] = TTLCache(KNOWN_MODELS, RETRY_SECONDS)
        self._engines: dict[str | None, asyncio.Task[dict[str, EngineInfo]]] = {}
        self._probing = asyncio.Lock()

    async def engines(self, only: str | None = None) -> dict[str, EngineInfo]:
        """Return the engines, from one shared probe. After a failure, the next caller retries."""
        search = self._engines.get(only)
        if not search or (search.done() and (search.cancelled() or search.exception())):
            search = self._engines[only] = asyncio.create_task(probe_engines(only))
        return await asyncio.shield(search)

    def known(self, entry: ModelEntry) -> ModelDetails:
        return self._described(entry) or ModelDetails()

    def refusal(self, entry: ModelEntry) -> str | None:
        """Return why the entry's files cannot be loaded, if that is known."""
        finding = self._details.get(entry.load_key)
        return finding if isinstance(finding, str) else None

    def learn(self, entry: ModelEntry, details: ModelDetails) -> None:
        self._details[entry.load_key] = details

    def forget_missing(self) -> None:
        """Forget the models that were missing or unreadable, which may have been pulled since."""
        self._crashed.clear()
        for key, finding in list(self._details.items()):
            if not isinstance(finding, ModelDetails):
                del self._details[key]

    async def describe(self, entries: list[ModelEntry]) -> list[ModelDetails | None]:
        """Return each entry's details, or None if its weights are missing or unreadable."""
        if self._unknown(entries):  # what is known does not wait behind a slow probe
            async with self._probing:
                await self._probe(self._unknown(entries))
        return list(map(self._described, entries))

    def _described(self, entry: ModelEntry) -> ModelDetails | None:
        finding = self._details.get(entry.load_key)
        return finding if isinstance(finding, ModelDetails) else None

    def _unknown(self, entries: list[ModelEntry]) -> list[ModelEntry]:
        by_key = {entry.load_key: entry for entry in entries}
        return [
            entry
            for key, entry in by_key.items()
            if key not in self._details and key not in self._crashed
        ]

    async def _probe(self, entries: list[ModelEntry]) -> None:
        while entries:
            found = await probe_models(entries)
            for entry, details in zip(entries, found, strict=False):
                self._details.setdefault(entry.load_key, details)  # a worker's details win
            if len(found) < len(entries):
                self._crashed[entries[len(found)].load_key] = True
            entries = entries[len(found) + 1 :]

    async def model_for(self, config: Config, model_id: str | None, need: str) -> ModelEntry:
        """Return the named model, else the default or the first that has this capability."""
        if model_id is None and not (config.default_model and need not in RETRIEVAL_NAMES):
            entries = [entry for entry in config.models if not entry.is_classifier]
            if len(entries) > 1:  # a lone model is the answer without a probe
                for entry in entries:
                    (details,) = await self.describe([entry])
                    if need in details.capabilities if details else _seems_to_have(entry, need):
                        return entry
        return config.language_model(model_id)


def main_capability(entry: ModelEntry, details: ModelDetails | None) -> str:
    """Return what the model is for. Until its files are read, that is a guess from its names."""
    if details:
        return details.capabilities[0]
    if entry.is_classifier:
        return "moderation"
    name = f"{entry.id} {entry.name or ''} {entry.hub_name or ''}"
    return next((kind for kind, words in RETRIEVAL_NAMES.items() if words.search(name)), "chat")


def _seems_to_have(entry: ModelEntry, need: str) -> bool:
    """The real capabilities are checked once the model has loaded."""
    return need not in RETRIEVAL_NAMES or main_capability(entry, None) == need
