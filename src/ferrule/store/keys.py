"""API keys. Only a hash is stored; a key has 192 random bits, so a fast hash is enough."""

import hashlib
import secrets
import time
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from ferrule.core.errors import ApiError
from ferrule.store.database import Database, insert

_ID_LENGTH = len("fk-") + 12
_INSERT = insert("keys", ["id", "hash", "account", "created", "label", "models"])
_FROM = "FROM keys JOIN accounts ON accounts.id = keys.account"
_CALLER = f"""SELECT account, name, keys.id, models, admin, suspended, unmetered,
    tokens_credit + tokens_allowance - tokens_held_credit - tokens_held_allowance {_FROM}
    WHERE hash = ? AND revoked IS NULL"""


class Caller(Struct):
    account: int
    name: str
    key: str
    models: list[str] | None
    """The ids that the key is limited to."""
    admin: bool
    funds: int | None
    """The tokens that the account could spend a moment ago. None if it is unmetered."""


class Key(Struct):
    id: str
    """The key's first characters, which are no secret."""
    account: str
    label: str
    created: datetime
    revoked: bool
    models: list[str] | None


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, account: int, label: str = "", models: list[str] | None = None) -> str:
        if not label.isprintable() or len(label) > 200:
            raise ApiError(400, "A label is at most 200 printable characters", param="label")
        secret = f"fk-{secrets.token_hex(30)}"
        allowed = None if models is None else msgspec.json.encode(models).decode()
        values = key_id(secret), _hash(secret), account, time.time(), label, allowed
        async with self._database.transaction(durable=True) as tx:
            await tx.run(_INSERT, *values)
        return secret

    async def authenticate(self, secret: str) -> Caller:
        rows = await self._database.lookup(_CALLER, _hash(secret))
        if not rows:
            raise ApiError(401, "The API key is missing, unknown or revoked", "invalid_api_key")
        account, name, key, models, admin, suspended, unmetered, funds = rows[0]
        if suspended:
            raise ApiError(403, "The account is suspended", "account_suspended")
        return Caller(
            account, name, key, _models(models), bool(admin), None if unmetered else funds
        )

    async def revoke(self, key: str) -> None:
        """Takes a key's id or the whole key."""
        sql = "UPDATE keys SET revoked = coalesce(revoked, ?) WHERE id = ? RETURNING id"
        async with self._database.transaction(durable=True) as tx:
            if not key.isprintable() or not await tx.run(sql, time.time(), key_id(key)):
                raise ApiError(404, f"No key has the id {key_id(key)}")

    async def all(self, account: int | None = None) -> list[Key]:
        sql = f"""SELECT keys.id, name, label, keys.created, revoked, models {_FROM}
            WHERE account = coalesce(?, account) ORDER BY keys.created"""
        rows = await self._database.scan(sql, account)
        return [
            Key(
                id,
                name,
                label,
                datetime.fromtimestamp(int(at), UTC),
                bool(revoked),
                _models(models),
            )
            for id, name, label, at, revoked, models in rows
        ]


def key_id(key: str) -> str:
    return key[:_ID_LENGTH]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _models(stored: str | None) -> list[str] | None:
    return None if stored is None else msgspec.json.decode(stored, type=list[str])
