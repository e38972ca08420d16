"""Who asks."""

import hashlib
from typing import NamedTuple


class Caller(NamedTuple):
    key: str = ""
    """A hash of its API key. Empty on a server that has no keys."""
    user: str = ""
    """The end user, as the key's holder names them."""

    @property
    def key_fingerprint(self) -> str:
        return self.key[:12]

    @property
    def user_fingerprint(self) -> str:
        """Salted with the key, since users' ids are often numbers that could be tried in turn."""
        digest = hashlib.sha256(f"{self.key}:{self.user}".encode())
        return digest.hexdigest()[:16] if self.user else ""
