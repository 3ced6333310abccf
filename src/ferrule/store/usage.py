"""Reading the ledger's charges: one by one, and summed by day."""

import csv
import io
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.store.database import Database

_DAY = {"sqlite": "CAST(at / 86400 AS INTEGER)", "postgres": "CAST(floor(at / 86400) AS INTEGER)"}
_COUNTS = ["input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens"]
_COSTS = [f"CASE unit WHEN '{unit}' THEN cost ELSE 0 END" for unit in ("tokens", "calls")]
_CHARGES = "FROM ledger JOIN accounts ON accounts.id = account WHERE kind = 'charge'"


class Spending(Struct):
    account: str
    key: str
    model: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cost_tokens: int
    cost_calls: int


class Charged(Spending):
    id: str
    status: str
    time: datetime
    cursor: int


class Day(Spending):
    requests: int
    day: date


async def requests(
    database: Database, account: int | None, before: int, most: int
) -> list[Charged]:
    """The newest first."""
    whose, args = _whose(account)
    sql = f"""SELECT name, key, model, {", ".join(_COUNTS + _COSTS)}, request, status, at, ledger.id
        {_CHARGES} {whose} AND ledger.id < ? ORDER BY ledger.id DESC LIMIT ?"""
    rows = [list(row) for row in await database.scan(sql, *args, before, most)]
    for row in rows:
        row[-2] = datetime.fromtimestamp(row[-2], UTC)
    return [Charged(*row) for row in rows]


async def days(database: Database, account: int | None, count: int | None) -> list[Day]:
    """Totals by UTC day, account, key and model, over the last `count` days or all."""
    whose, args = _whose(account)
    sums = ", ".join(f"CAST(sum({column}) AS BIGINT)" for column in _COUNTS + _COSTS)
    sql = f"""SELECT name, key, model, {sums}, count(*), {_DAY[database.dialect]} AS day
        {_CHARGES} {whose} AND at >= ? GROUP BY day, name, key, model ORDER BY day, 1, 2, 3"""
    since = (time.time() // 86_400 - count + 1) * 86_400 if count else 0
    rows = [list(row) for row in await database.scan(sql, *args, since)]
    for row in rows:
        row[-1] = date(1970, 1, 1) + timedelta(row[-1])
    return [Day(*row) for row in rows]


def as_csv(totals: Sequence[Day]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows([Day.__struct_fields__, *(map(_inert, astuple(t)) for t in totals)])
    return out.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _whose(account: int | None) -> tuple[str, list[int]]:
    return ("", []) if account is None else ("AND account = ?", [account])
