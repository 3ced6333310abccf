"""What the store needs of a database. Statements are plain SQL with `?` placeholders."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from ferrule.core.errors import ApiError, overloaded

Row = Sequence[Any]


class Transaction(Protocol):
    async def run(self, sql: str, *args: Any) -> Sequence[Row]: ...

    async def defer(self, sql: str, *args: Any) -> None:
        """A write that the transaction does not see until `flush`, so that many go as one."""

    async def flush(self) -> None: ...


class Database(Protocol):
    @property
    def dialect(self) -> Literal["sqlite", "postgres"]: ...

    async def lookup(self, sql: str, *args: Any) -> Sequence[Row]:
        """Read a few rows through an index."""

    async def scan(self, sql: str, *args: Any) -> Sequence[Row]:
        """Read as much as it takes, away from the event loop."""

    def transaction(self, durable: bool = False) -> AbstractAsyncContextManager[Transaction]:
        """Write. A commit reaches the disk within a second, or at once if `durable`.

        The block may await nothing but the transaction's own statements.
        """

    async def close(self) -> None: ...


def unavailable() -> ApiError:
    return overloaded("The database is unavailable")


def insert(table: str, columns: Iterable[str]) -> str:
    names = list(columns)
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
