"""Logs how to make room for a prompt that was too long, since a client may hide the error."""

import logging

from cachetools import TTLCache

from gateway.config.entry import DEFAULT_CONTEXT, ModelEntry
from gateway.engines.adapter import ModelDetails

QUIET_SECONDS = 60

logger = logging.getLogger(__name__)


class ContextAdvice:
    def __init__(self) -> None:
        self._given: TTLCache[str, None] = TTLCache(4096, QUIET_SECONDS)

    def give(self, entry: ModelEntry, details: ModelDetails, refusal: str) -> None:
        if entry.id in self._given:
            return
        self._given[entry.id] = None
        context = details.context or entry.context or DEFAULT_CONTEXT
        advice = [f'To take it, raise "context" from {context:,} in its entry, or pass --context.']
        if details.trained_context:
            advice.append(f"The model was trained on {details.trained_context:,} tokens.")
        if details.affordable_context:
            advice.append(f"This machine has memory for about {details.affordable_context:,}.")
        logger.warning("%s: %s %s", entry.id, refusal, " ".join(advice))
