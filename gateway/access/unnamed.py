"""Notices a key whose chats name no end user, since its users then have no quotas or turns."""

import logging

logger = logging.getLogger(__name__)


class UnnamedTraffic:
    def __init__(self) -> None:
        self.remedies: dict[str, str] = {}
        """By the label of each key that has named no user since the start."""
        self._seen: set[str] = set()

    def note(self, key: str, user: str, remedy: str) -> None:
        if user:
            self.remedies.pop(key, None)
        elif key not in self._seen:
            self.remedies[key] = remedy
            whose = f"The requests of the key {key}" if key else "Requests"
            logger.warning(
                "%s name no end user, so users have no quotas, bans or fair shares. %s",
                whose,
                remedy,
            )
        self._seen.add(key)
