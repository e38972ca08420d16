"""The API keys: those of the two variables, and the named ones in the database."""

import asyncio
import hashlib
import math
import os
import re
import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.access.settings import FINGERPRINT, KeySettings, iso_time
from gateway.config.settings import Config
from gateway.errors import GatewayError, invalid
from gateway.neutral.caller import Caller
from gateway.storage.keys import KeyStore, StoredKey, no_such_key

SECRET_PREFIX = "sk-gw-"


@dataclass(frozen=True)
class Key:
    """The default is the caller of a server that has no keys."""

    owner: str = ""
    name: str | None = None
    settings: KeySettings = field(default_factory=KeySettings)
    is_admin: bool = False

    @property
    def label(self) -> str:
        return self.name or Caller(self.owner).key_fingerprint

    def may_use(self, model_id: str) -> bool:
        return self.settings.models is None or model_id in self.settings.models

    def check_model(self, model_id: str) -> None:
        if not self.may_use(model_id):
            allowed = ", ".join(self.settings.models or [])
            message = f"This key may not use the model {model_id!r}. It may use: {allowed}."
            raise GatewayError(message, 403, "model", "model_not_allowed")

    def narrowed(self, config: Config) -> Config:
        """Return the configuration with only this key's models, unless that would leave none."""
        models = [entry for entry in config.models if self.may_use(entry.id)]
        if len(models) in (0, len(config.models)):
            return config
        default = config.default_model if self.may_use(config.default_model or "") else None
        return config.model_copy(update={"models": models, "default_model": default})


class Keys:
    """A request is checked against memory alone, so keys outlast an outage of the database."""

    def __init__(self, store: KeyStore) -> None:
        self._store = store
        self._admins = _hashes_in("GATEWAY_ADMIN_KEY")
        self._from_variable = self._unnamed = _hashes_in("GATEWAY_API_KEY")
        self._stored: dict[str, StoredKey] = {}
        self._names: dict[str, str] = {}
        self._by_secret: dict[str, tuple[Key, float]] = {}
        self._loading = asyncio.Lock()
        self.required = bool(self._from_variable)
        """Whether the server has a key, or has ever had a named one."""
        self.admin_required = bool(self._admins)

    async def reload(self) -> None:
        async with self._loading:
            has_had_any = await self._store.has_had_any()
            self._index(await self._store.all())
            self.required |= has_had_any

    def identify(self, secret: bytes) -> Key | None:
        """Return the key that has this secret, if any has. One that has expired is refused."""
        hashed = _hash(secret)  # so the time of a look-up says nothing of any secret
        if hashed in self._admins:
            return Key(hashed, is_admin=True)
        key, until = self._by_secret.get(hashed, (None, 0))
        if key and time.time() < until:
            if (end := key.settings.expires_at) is not None and end <= time.time():
                raise GatewayError(
                    f"This key expired at {iso_time(end)}.", 401, code="invalid_api_key"
                )
            return key
        return Key(hashed) if hashed in self._unnamed else None

    def label(self, fingerprint: str) -> str | None:
        """Return a key's name, or else its fingerprint. It is None for no key."""
        return self._names.get(fingerprint, fingerprint) or None

    def fingerprint(self, label: str, param: str = "key") -> str:
        if label in self._stored:
            return Caller(self._stored[label].owner).key_fingerprint
        if not re.fullmatch(FINGERPRINT, label):
            raise no_such_key(label, param)
        return label

    def settings_of(self, fingerprint: str) -> KeySettings:
        name = self._names.get(fingerprint)
        return KeySettings.model_validate(self._stored[name].settings if name else {})

    def variables(self) -> dict[str, str]:
        """Return the variable that holds each key without a name, by the key's fingerprint."""
        held = {"GATEWAY_API_KEY": self._unnamed, "GATEWAY_ADMIN_KEY": self._admins}
        return {Caller(each).key_fingerprint: name for name in held for each in sorted(held[name])}

    def described(self) -> list[dict[str, Any]]:
        return [self.describe(name) for name, key in self._stored.items() if key.secret_hash]

    def describe(self, name: str) -> dict[str, Any]:
        if not ((key := self._stored.get(name)) and key.secret_hash):
            raise no_such_key(name)
        about = {"object": "key", "name": name, "created": int(key.created)}
        return about | KeySettings().model_dump() | key.settings

    async def create(self, name: str, settings: KeySettings, config: Config) -> str:
        """Make a key, and return its secret."""
        secret = _new_secret()
        await self._store.add(
            name, _hash(secret.encode()), _checked(settings, config), adopted=False
        )
        await self.reload()
        return secret

    async def adopt(self, name: str, secret: str, settings: KeySettings, config: Config) -> None:
        """Give a name to a key of the variable's, with all that it has stored and spent."""
        if not secret.strip() or (hashed := _hash(secret.encode())) in self._admins:
            raise invalid("adopt", "It should be an API key, and not the admin key")
        # Or a typo would become a working key. A shell may lack the variable, and cannot tell.
        if self._from_variable and hashed not in self._from_variable:
            raise invalid("adopt", "It is none of the keys in GATEWAY_API_KEY")
        await self._store.add(name, hashed, _checked(settings, config), adopted=True)
        await self.reload()

    async def change(self, name: str, settings: KeySettings, config: Config) -> None:
        await self._store.change_settings(name, _checked(settings, config))
        await self.reload()

    async def rotate(self, name: str, grace_seconds: float) -> str:
        secret = _new_secret()
        await self._store.replace_secret(name, _hash(secret.encode()), grace_seconds)
        await self.reload()
        return secret

    async def revoke(self, name: str) -> None:
        await self._store.replace_secret(name, None, 0)
        await self.reload()

    def _index(self, stored: list[StoredKey]) -> None:
        by_secret = {}
        for each in stored:
            key = Key(each.owner, each.name, KeySettings.model_validate(each.settings))
            if each.secret_hash:
                by_secret[each.secret_hash] = key, math.inf
            if each.old_secret_hash and each.old_secret_until:
                by_secret[each.old_secret_hash] = key, each.old_secret_until
        self._by_secret, self._stored = by_secret, {key.name: key for key in stored}
        self._names = {Caller(key.owner).key_fingerprint: key.name for key in stored}
        self._unnamed = self._from_variable.difference(*(key.hashes for key in stored))
        self.required |= bool(stored)


def _checked(settings: KeySettings, config: Config) -> dict[str, Any]:
    """Return the settings that were given, with each model as its id."""
    given = settings.model_dump(exclude_unset=True, include=set(KeySettings.model_fields))
    if settings.moderation in ("score", "block") and not config.moderation:
        raise invalid("moderation", "models.json has no `moderation`, so nothing would be screened")
    if settings.models:
        try:
            given["models"] = list(dict.fromkeys(config.entry(each).id for each in settings.models))
        except GatewayError as error:
            raise replace(error, status=400, param="models") from None
    return given


def _new_secret() -> str:
    return SECRET_PREFIX + secrets.token_urlsafe(32)


def _hash(secret: bytes) -> str:
    return hashlib.sha256(secret.strip()).hexdigest()


def _hashes_in(variable: str) -> set[str]:
    value = os.environ.get(variable)
    keys = [key for key in (value or "").split(",") if key.strip()]
    if value is not None and not keys:  # as when a script's variable was never set
        raise GatewayError(f"{variable} is set, but holds no key. Give it one, or unset it.")
    return {_hash(os.fsencode(key.strip())) for key in keys}
