"""Recomputing every balance from the ledger and the open holds."""

from ferrule.store.account import UNITS, Purse
from ferrule.store.database import Database


def _sum(column: str, table: str, condition: str) -> str:
    where = f"account = accounts.id AND {condition}"
    return f"(SELECT coalesce(sum({column}), 0) FROM {table} WHERE {where})"


_SOURCES = {"in_flight": _sum("1", "holds", "TRUE")} | {
    f"{unit}_{name}": source
    for unit in UNITS
    for name, source in zip(
        Purse.__struct_fields__,
        [
            _sum("credit", "ledger", f"unit = '{unit}'"),
            _sum("allowance", "ledger", f"unit = '{unit}'"),
            _sum("credit", "holds", f"unit = '{unit}'"),
            _sum("allowance", "holds", f"unit = '{unit}' AND renewals = accounts.renewals"),
        ],
        strict=True,
    )
}


async def differences(database: Database) -> list[str]:
    # One statement sees one moment, so this is right while the server runs.
    pairs = ", ".join(f"{column}, {source}" for column, source in _SOURCES.items())
    found = [
        f"{name}: {column} is {stored}, and its entries come to {computed}"
        for name, *values in await database.scan(f"SELECT name, {pairs} FROM accounts")
        for column, stored, computed in zip(_SOURCES, values[::2], values[1::2], strict=True)
        if stored != computed
    ]
    twice = "SELECT request FROM ledger WHERE kind = 'charge' GROUP BY request HAVING count(*) > 1"
    return found + [f"{row[0]} is charged more than once" for row in await database.scan(twice)]
