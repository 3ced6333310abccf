"""Accounts, keys, the ledger and stored responses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ferrule.store.accounts import Accounts
from ferrule.store.database import Database
from ferrule.store.keys import Keys
from ferrule.store.lanes import Lanes
from ferrule.store.ledger import Ledger
from ferrule.store.migrations import migrate
from ferrule.store.responses import Responses
from ferrule.store.sqlite import Sqlite


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.lanes = Lanes(database)
        self.accounts = Accounts(database, self.lanes)
        self.keys = Keys(database)
        self.ledger = Ledger(database, self.lanes)
        self.responses = Responses(database)


@asynccontextmanager
async def open_store(data_dir: Path) -> AsyncIterator[Store]:
    database = await Sqlite.open(data_dir / "ferrule.db")
    store = Store(database)
    try:
        await migrate(database)
        yield store
    finally:
        await store.lanes.drain()
        await database.close()
