"""The API keys, from the environment."""

import hashlib
import hmac
import os

from gateway.errors import GatewayError


class Keys:
    def __init__(self) -> None:
        self._admins = _digests("GATEWAY_ADMIN_KEY")
        self._users = _digests("GATEWAY_API_KEY")
        self.required = bool(self._users)
        self.admin_required = bool(self._admins)

    def identify(self, key: bytes) -> tuple[str | None, bool]:
        """The caller that holds this key, if any does, and whether it is an admin."""
        digest = hashlib.sha256(key.strip()).digest()
        admin, user = _among(digest, self._admins), _among(digest, self._users)
        return digest.hex() if admin or user else None, admin


def _digests(variable: str) -> list[bytes]:
    value = os.environ.get(variable)
    keys = [key.strip() for key in (value or "").split(",") if key.strip()]
    if value is not None and not keys:  # as when a script's variable was never set
        raise GatewayError(f"{variable} is set, but holds no key. Give it one, or unset it.")
    return [hashlib.sha256(os.fsencode(key)).digest() for key in keys]


def _among(digest: bytes, known: list[bytes]) -> bool:
    """It takes the same time whichever key matches, and however much of one."""
    return sum(hmac.compare_digest(digest, each) for each in known) > 0
