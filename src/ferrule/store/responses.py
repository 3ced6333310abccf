"""Stored responses. Each row holds its own turn and points at the one before.

A response that is deleted, expired or pushed out loses its body at once. Its items stay for as
long as a later response continues from them.
"""

import asyncio
import logging
import re
import time

from msgspec import Struct

from ferrule.store.database import Database, Transaction, insert

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 600
_SWEEP_BATCH = 100
_ID = re.compile(r"resp_[0-9a-f]{32}")
_READABLE = "account = ? AND body IS NOT NULL AND expires > ?"
_INSERT = insert("responses", ["id", "account", "previous", "expires", "input", "output", "body"])
_CHAIN = f"""WITH RECURSIVE chain (id, previous, depth) AS (
        SELECT id, previous, 0 FROM responses WHERE id = ? AND {_READABLE}
        UNION ALL
        SELECT responses.id, responses.previous, depth + 1
        FROM responses JOIN chain ON responses.id = chain.previous
    )
    SELECT input, output FROM chain JOIN responses USING (id) ORDER BY depth DESC"""
_PRUNE = """DELETE FROM responses WHERE id = ? AND body IS NULL
    AND NOT EXISTS (SELECT 1 FROM responses AS later WHERE later.previous = responses.id)
    RETURNING previous, length(input) + length(output)"""
_OLDEST = """SELECT id FROM responses WHERE account = ? AND body IS NOT NULL AND id <> ?
    ORDER BY expires LIMIT 1"""
_COUNT = """INSERT INTO response_totals VALUES (?, ?) ON CONFLICT (account)
    DO UPDATE SET bytes = response_totals.bytes + excluded.bytes RETURNING bytes"""


class Items(Struct):
    """One turn of a conversation, as two JSON arrays."""

    input: bytes
    output: bytes


class Stored(Struct):
    id: str
    previous: str | None
    expires: float
    items: Items
    body: bytes


class Responses:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, account: int, new: Stored, most_bytes: int) -> bool:
        """Push out the account's oldest to make room. False if `new.previous` has gone."""
        contents = new.items.input, new.items.output, new.body
        async with self._database.transaction() as tx:
            if new.previous:
                await _lock(tx, account)
                if not await tx.run("SELECT 1 FROM responses WHERE id = ?", new.previous):
                    return False
            await tx.run(_INSERT, new.id, account, new.previous, new.expires, *contents)
            total = await _count(tx, account, sum(map(len, contents)))
            while total > most_bytes and (oldest := await tx.run(_OLDEST, account, new.id)):
                total = await _drop(tx, account, oldest[0][0])
        return True

    async def body(self, account: int, id: str) -> bytes | None:
        if not _ID.fullmatch(id):
            return None
        sql = f"SELECT body FROM responses WHERE id = ? AND {_READABLE}"
        rows = await self._database.lookup(sql, id, account, time.time())
        return rows[0][0] if rows else None

    async def conversation(self, account: int, id: str) -> list[Items]:
        """Every turn up to this response, oldest first. Empty if it cannot be read."""
        if not _ID.fullmatch(id):
            return []
        return [Items(*row) for row in await self._database.scan(_CHAIN, id, account, time.time())]

    async def starting_with(self, account: int, prefix: str) -> list[Items]:
        sql = f"SELECT input, output FROM responses WHERE id BETWEEN ? AND ? AND {_READABLE}"
        rows = await self._database.scan(sql, prefix, f"{prefix}g", account, time.time())
        return [Items(*row) for row in rows]

    async def delete(self, account: int, id: str) -> bool:
        if await self.body(account, id) is None:
            return False
        async with self._database.transaction(durable=True) as tx:
            await _drop(tx, account, id)
        return True

    async def sweep(self, now: float) -> None:
        sql = "SELECT account, id FROM responses WHERE body IS NOT NULL AND expires <= ? LIMIT ?"
        while expired := await self._database.lookup(sql, now, _SWEEP_BATCH):
            for account, id in expired:
                async with self._database.transaction() as tx:
                    await _drop(tx, account, id)
                await asyncio.sleep(0)

    async def keep_swept(self) -> None:
        while True:
            try:
                await self.sweep(time.time())
            except Exception as error:
                log.error("Cannot remove expired responses: %s", error)
            await asyncio.sleep(_SWEEP_SECONDS)


async def _count(tx: Transaction, account: int, change: int) -> int:
    [(total,)] = await tx.run(_COUNT, account, change)
    return int(total)


async def _lock(tx: Transaction, account: int) -> None:
    """Writing the account's total makes its other writers wait, in any database."""
    await _count(tx, account, 0)


async def _drop(tx: Transaction, account: int, id: str) -> int:
    """Returns the bytes that the account still has stored."""
    await _lock(tx, account)
    sizes = await tx.run("SELECT length(body) FROM responses WHERE id = ?", id)
    freed = sum(size or 0 for (size,) in sizes)
    await tx.run("UPDATE responses SET body = NULL WHERE id = ?", id)
    while pruned := await tx.run(_PRUNE, id):
        [(id, size)] = pruned
        freed += size
    return await _count(tx, account, -freed)
