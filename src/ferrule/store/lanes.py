"""Changes to an account run in order under its lock, as many in one commit as are waiting."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from ferrule.core.errors import ApiError
from ferrule.store.account import SELECT_ACCOUNTS, UPDATE_ACCOUNT, Account
from ferrule.store.database import Database, Transaction

T = TypeVar("T")

Change = Callable[[Transaction, Account], Awaitable[T | ApiError]]
"""Edits the account in place. To refuse, it returns an error; what it has changed stands."""

_BATCH = 128


class _Waiting(NamedTuple):
    change: Change[Any]
    durable: bool
    outcome: asyncio.Future[Any]


class Lanes:
    """A transaction touches one account only, so no two can deadlock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        lock = " FOR UPDATE" if database.dialect == "postgres" else ""
        self._locking = f"{SELECT_ACCOUNTS} WHERE id = ?{lock}"
        self._waiting: dict[int, list[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def apply(self, account: int, change: Change[T], durable: bool = False) -> T:
        """Commit a change. It takes place even if the caller is cancelled meanwhile."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if account not in self._waiting:
            self._waiting[account] = []
            task = asyncio.create_task(self._work(account))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting[account].append(_Waiting(change, durable, outcome))
        return await outcome

    async def drain(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _work(self, account: int) -> None:
        queue = self._waiting[account]
        while batch := queue[:_BATCH]:
            del queue[:_BATCH]
            try:
                results = await self._commit(account, batch)
            except Exception as error:
                results = [error] * len(batch)
            for waiting, result in zip(batch, results, strict=True):
                if waiting.outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    waiting.outcome.set_exception(result)
                else:
                    waiting.outcome.set_result(result)
        del self._waiting[account]

    async def _commit(self, account_id: int, batch: list[_Waiting]) -> list[Any]:
        async with self._database.transaction(any(w.durable for w in batch)) as tx:
            [row] = await tx.run(self._locking, account_id)
            account = Account.of(row)
            results = [await waiting.change(tx, account) for waiting in batch]
            if (changed := account.row()) != tuple(row):
                await tx.run(UPDATE_ACCOUNT, *changed[1:], account_id)
        return results
