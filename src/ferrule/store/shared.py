"""Settings that every server and command on one database must agree on."""

import secrets

import msgspec

from ferrule.config import Plan
from ferrule.store.database import Database

_SET = """INSERT INTO settings VALUES (?, ?)
    ON CONFLICT (name) DO UPDATE SET value = {}.value RETURNING value"""


async def secret(database: Database) -> str:
    """Random, and the same for as long as the database lives."""
    async with database.transaction() as tx:
        [(value,)] = await tx.run(_SET.format("settings"), "secret", secrets.token_hex(32))
    return str(value)


async def publish_plans(database: Database, plans: dict[str, Plan]) -> None:
    """Commands that are given no catalogue then know the server's plans."""
    async with database.transaction() as tx:
        await tx.run(_SET.format("excluded"), "plans", msgspec.json.encode(plans).decode())


async def published_plans(database: Database) -> dict[str, Plan]:
    rows = await database.lookup("SELECT value FROM settings WHERE name = 'plans'")
    return msgspec.json.decode(rows[0][0], type=dict[str, Plan]) if rows else {}
