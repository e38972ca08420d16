"""Named keys. Only a hash of each secret is stored."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from gateway.errors import GatewayError, invalid
from gateway.storage.database import Database
from gateway.storage.schema import keys, versions
from gateway.storage.statements import announce

MAX_KEYS = 10_000  # revoked ones too, since their names stay


@dataclass(frozen=True)
class StoredKey:
    name: str
    owner: str
    """What its stored answers, usage and caches belong to. A rotation leaves it as it is."""
    created: float
    secret_hash: str | None
    """None once it has been revoked."""
    old_secret_hash: str | None
    old_secret_until: float | None
    hashes: list[str]
    """Of every secret that it has had. One that is also in a variable follows this key's rules."""
    settings: dict[str, Any]

    def with_secret(self, secret_hash: str | None) -> dict[str, Any]:
        hashes = [*self.hashes, secret_hash] if secret_hash else self.hashes
        return {"secret_hash": secret_hash, "hashes": json.dumps(hashes)}


class KeyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[StoredKey]:
        return list(map(_stored, await self._database.rows(select(keys).order_by(keys.c.name))))

    async def has_had_any(self) -> bool:
        """Whether there has ever been a key here, even if a restore has since removed it."""
        return bool(await self._database.rows(select(versions).filter_by(topic=keys.name)))

    async def add(
        self, name: str, secret_hash: str, settings: dict[str, Any], *, adopted: bool
    ) -> None:
        """Add a key, or bring a revoked name back. Its first secret's hash becomes its owner."""

        def work(connection: Connection) -> None:
            announce(connection, keys)
            known = list(map(_stored, connection.execute(select(keys))))
            same = next((key for key in known if key.name == name), None)
            if same and (same.secret_hash or adopted):
                raise GatewayError(f"The name {name!r} is in use.", 409, "name", "name_in_use")
            for key in known:
                if secret_hash in key.hashes:
                    message = f"That secret already belongs to the key {key.name!r}."
                    raise GatewayError(message, 409, "adopt", "name_in_use")
            row = {
                "secret_hash": secret_hash,
                "settings": json.dumps(settings),
                "created": time.time(),
            }
            if same:
                connection.execute(
                    update(keys).filter_by(name=name).values(row | same.with_secret(secret_hash))
                )
            elif len(known) >= MAX_KEYS:
                raise invalid("name", f"There are already {MAX_KEYS:,} names. Reuse a revoked one")
            else:
                row |= {"name": name, "owner": secret_hash, "hashes": json.dumps([secret_hash])}
                connection.execute(insert(keys).values(row))

        await self._database.write(work)

    async def change_settings(self, name: str, changes: dict[str, Any]) -> None:
        await self._update(name, lambda key: {"settings": json.dumps(key.settings | changes)})

    async def replace_secret(
        self, name: str, secret_hash: str | None, grace_seconds: float
    ) -> None:
        """Give the key another secret, or revoke it with None."""

        def values(key: StoredKey) -> dict[str, Any]:
            return key.with_secret(secret_hash) | {
                "old_secret_hash": key.secret_hash if grace_seconds else None,
                "old_secret_until": time.time() + grace_seconds if grace_seconds else None,
            }

        await self._update(name, values)

    async def _update(self, name: str, values: Callable[[StoredKey], dict[str, Any]]) -> None:
        def work(connection: Connection) -> None:
            announce(connection, keys)
            row = connection.execute(select(keys).filter_by(name=name)).first()
            if not (row and row.secret_hash):
                raise no_such_key(name)
            connection.execute(update(keys).filter_by(name=name).values(values(_stored(row))))

        await self._database.write(work)


def no_such_key(name: str, param: str | None = None) -> GatewayError:
    return GatewayError(f"No key has the name {name[:256]!r}.", 404, param, "not_found")


def _stored(row: Row[*tuple[Any, ...]]) -> StoredKey:
    return StoredKey(
        **row._asdict() | {"settings": json.loads(row.settings), "hashes": json.loads(row.hashes)}
    )
