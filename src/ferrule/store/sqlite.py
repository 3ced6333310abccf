"""SQLite in WAL mode. Short statements run on the event loop: a thread would cost more."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Final, Self

from ferrule.core.errors import ApiError
from ferrule.store.database import Row, Transaction, unavailable

log = logging.getLogger(__name__)

_LOCK_WAIT = 10.0
_SYNC_EVERY = 0.5


class Sqlite:
    dialect: Final = "sqlite"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = sqlite3.connect(path, timeout=0, isolation_level=None)
        self._unsynced = False
        self._syncer = asyncio.create_task(self._keep_synced())

    @classmethod
    async def open(cls, path: Path) -> Self:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not path.exists():
            path.touch(mode=0o600)
        self = cls(path)
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 8000"):
            await self.run(f"PRAGMA {pragma}")
        return self

    async def run(self, sql: str, *args: Any) -> Sequence[Row]:
        # SQLite's own wait for a lock would stall every request of this worker.
        deadline = time.monotonic() + _LOCK_WAIT
        while True:
            try:
                return self._connection.execute(sql, args).fetchall()
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or self._connection.in_transaction or time.monotonic() > deadline:
                    log.error("SQLite failed: %s", error)
                    raise unavailable() from error
            await asyncio.sleep(0.001)

    lookup = run

    async def defer(self, sql: str, *args: Any) -> None:
        await self.run(sql, *args)

    async def flush(self) -> None:
        """Nothing is ever waiting: here a statement costs no round trip."""

    async def scan(self, sql: str, *args: Any) -> Sequence[Row]:
        def read() -> Sequence[Row]:
            with closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT)) as connection:
                return connection.execute(sql, args).fetchall()

        try:
            return await asyncio.to_thread(read)
        except sqlite3.OperationalError as error:
            raise unavailable() from error

    @asynccontextmanager
    async def transaction(self, durable: bool = False) -> AsyncIterator[Transaction]:
        await self.run("BEGIN IMMEDIATE")
        try:
            yield self
            await self.run("COMMIT")
        finally:
            self._connection.rollback()
        self._unsynced = True
        if durable:
            await self._sync()

    async def close(self) -> None:
        self._syncer.cancel()
        if self._unsynced:
            await self._sync()
        self._connection.close()

    async def _sync(self) -> None:
        self._unsynced = False
        await asyncio.to_thread(_flush, Path(f"{self._path}-wal"))

    async def _keep_synced(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_EVERY)
            if self._unsynced:
                with suppress(ApiError):
                    await self._sync()
                    # Done here, the copying leaves little for the checkpoint within a commit.
                    await self.scan("PRAGMA wal_checkpoint(PASSIVE)")


def _flush(wal: Path) -> None:
    # SQLite keeps no lock on this file, so closing it releases none.
    try:
        with wal.open("rb") as file:
            os.fsync(file.fileno())
    except OSError as error:
        log.error("Cannot flush the database: %s", error)
        raise unavailable() from error
