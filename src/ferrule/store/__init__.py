"""Accounts, keys, the ledger and stored responses."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ferrule.store.accounts import Accounts
from ferrule.store.database import Database
from ferrule.store.keys import Keys
from ferrule.store.lanes import Lanes
from ferrule.store.ledger import Ledger
from ferrule.store.migrations import migrate
from ferrule.store.plans import Plans
from ferrule.store.responses import Responses
from ferrule.store.shared import published_plans
from ferrule.store.sqlite import Sqlite


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.lanes = Lanes(database)
        self.plans = Plans()
        self.accounts = Accounts(database, self.lanes, self.plans)
        self.keys = Keys(database)
        self.ledger = Ledger(database, self.lanes, self.plans)
        self.responses = Responses(database)


@asynccontextmanager
async def open_store(place: Path | str) -> AsyncIterator[Store]:
    """`place` is SQLite's folder, or PostgreSQL's URL."""
    database = await _open(place)
    store = Store(database)
    try:
        await migrate(database)
        store.plans.named = await published_plans(database)
        yield store
    finally:
        await store.lanes.drain()
        await database.close()


def locate(data_dir: Path) -> Path | str:
    return os.environ.get("FERRULE_DATABASE_URL") or data_dir


async def _open(place: Path | str) -> Database:
    if isinstance(place, Path):
        return await Sqlite.open(place / "ferrule.db")
    from ferrule.store.postgres import Postgres

    return await Postgres.open(place)
