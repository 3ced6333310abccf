"""PostgreSQL, for any number of servers. Every commit is on its disk before it returns."""

import asyncio
import itertools
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, Final, Self

import asyncpg

from ferrule.core.errors import SetupError
from ferrule.store.database import Row, Transaction, unavailable

log = logging.getLogger(__name__)

_CONNECTIONS = 10
_SCANS = 2
_WAIT = 5.0
_SCAN_WAIT = 600.0
_FAILURES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.PostgresSystemError,
)
# A server that hangs within a transaction must not keep an account locked for the others.
_SETTINGS = {"application_name": "ferrule", "idle_in_transaction_session_timeout": "10s"}


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


class _Transaction:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._deferred: dict[str, list[tuple[Any, ...]]] = {}

    async def run(self, sql: str, *args: Any) -> Sequence[Row]:
        return await self._connection.fetch(_numbered(sql), *args)  # type: ignore[no-any-return]

    async def defer(self, sql: str, *args: Any) -> None:
        self._deferred.setdefault(sql, []).append(args)

    async def flush(self) -> None:
        for sql, rows in self._deferred.items():
            await self._connection.executemany(_numbered(sql), rows)
        self._deferred.clear()


class Postgres:
    dialect: Final = "postgres"

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[Any] = []
        self._room = asyncio.Semaphore(_CONNECTIONS)
        self._scans = asyncio.Semaphore(_SCANS)

    @classmethod
    async def open(cls, url: str) -> Self:
        self = cls(url)
        try:
            self._idle.append(await self._connect())
        except ValueError:
            raise SetupError("FERRULE_DATABASE_URL must be postgresql://USER@HOST/NAME") from None
        except (*_FAILURES, asyncpg.PostgresError) as error:
            reason = str(error) or "it does not answer"
            raise SetupError(
                f"Cannot reach the database of FERRULE_DATABASE_URL: {reason}"
            ) from None
        return self

    async def lookup(self, sql: str, *args: Any) -> Sequence[Row]:
        async with self._connection() as connection:
            return await _Transaction(connection).run(sql, *args)

    async def scan(self, sql: str, *args: Any) -> Sequence[Row]:
        async with self._scans, self._connection(_SCAN_WAIT) as connection:
            return await _Transaction(connection).run(sql, *args)

    @asynccontextmanager
    async def transaction(self, durable: bool = False) -> AsyncIterator[Transaction]:
        async with self._connection() as connection:
            await connection.execute("BEGIN")
            yield (tx := _Transaction(connection))
            await tx.flush()
            await connection.execute("COMMIT")

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    @asynccontextmanager
    async def _connection(self, seconds: float = _WAIT) -> AsyncIterator[Any]:
        """A connection on which anything went wrong is dropped, which rolls it back."""
        connection = None
        try:
            async with asyncio.timeout(seconds), self._room:
                while self._idle and self._idle[-1].is_closed():
                    self._idle.pop()
                connection = self._idle.pop() if self._idle else await self._connect()
                yield connection
                self._idle.append(connection)
                connection = None
        except _FAILURES as error:
            log.error("PostgreSQL failed: %r", error)
            raise unavailable() from error
        finally:
            if connection:
                connection.terminate()

    async def _connect(self) -> Any:
        return await asyncpg.connect(self._url, timeout=_WAIT, server_settings=_SETTINGS)
