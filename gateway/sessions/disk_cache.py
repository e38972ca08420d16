"""The server's part of `cache_disk`: the limits that its workers get, expiry and erasure."""

import asyncio
import logging
import math
import time
from typing import IO

from gateway.config.cache import DiskLimits
from gateway.config.folders import prefixes_folder
from gateway.config.settings import Config
from gateway.errors import GatewayError
from gateway.runtime.kv.disk.folder import PrefixFolder
from gateway.runtime.kv.disk.headers import MAX_AGE_SECONDS

LEAST_SWEEP_SECONDS, MOST_SWEEP_SECONDS = 1, 60

logger = logging.getLogger(__name__)


class DiskCache:
    def __init__(self) -> None:
        self._folder = PrefixFolder(prefixes_folder())
        self._claim: IO[str] | None = None
        self._size, self._max_age, self._since = 0, float(MAX_AGE_SECONDS), 0.0

    def reconfigure(self, config: Config) -> None:
        self.close()
        if not self._size:
            self._since = time.time()
        self._size = int(config.cache_disk or 0)
        self._max_age = min(MAX_AGE_SECONDS, (config.retention_days or math.inf) * 86_400)
        try:
            self._claim = self._folder.claim_size(self._size) if self._size else None
        except OSError as error:
            logger.warning("cache_disk is not being written to: %s", error.strerror)

    def limits(self) -> DiskLimits | None:
        """Return the limits. Servers that share the folder use the largest size any has claimed."""
        if not self._size:
            return None
        self._size = max(self._size, self._folder.claimed_size())
        return DiskLimits(str(self._folder.path), self._size, self._max_age, self._since)

    async def erase(self, subjects: dict[str, float]) -> None:
        if not (self._size or self._folder.path.exists()):
            return
        try:
            await asyncio.to_thread(self._folder.erase, subjects)
        except OSError as error:
            message = f"A cached conversation could not be erased yet: {error.strerror}."
            logger.error("%s", message)
            raise GatewayError(message, 500, code="storage_failed") from error

    async def sweep_forever(self) -> None:
        """Expire files, even when no model is loaded or `cache_disk` has been turned off."""
        while True:
            limits = self.limits()
            await asyncio.to_thread(self._folder.sweep, limits.size if limits else math.inf)
            seconds = min(max(self._max_age / 10, LEAST_SWEEP_SECONDS), MOST_SWEEP_SECONDS)
            await asyncio.sleep(seconds)

    def close(self) -> None:
        if self._claim:
            self._claim.close()
