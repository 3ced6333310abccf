"""The only place where a balance moves, and each move is a line in the ledger."""

import time
from functools import cache
from typing import Any, Literal

from ferrule.store.account import Account, Unit
from ferrule.store.database import Transaction, insert


async def post(
    tx: Transaction,
    account: Account,
    kind: Literal["topup", "renewal", "charge"],
    unit: Unit,
    credit: int = 0,
    allowance: int = 0,
    **facts: Any,
) -> None:
    purse = account.purse(unit)
    purse.credit += credit
    purse.allowance += allowance
    values = time.time(), account.id, kind, unit, credit, allowance, *facts.values()
    await tx.defer(_statement(*facts), *values)


@cache
def _statement(*facts: str) -> str:
    return insert("ledger", ["at", "account", "kind", "unit", "credit", "allowance", *facts])
