"""An account's row, and the arithmetic of its balances."""

from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.store.database import Row

Unit = Literal["tokens", "calls"]
UNITS: tuple[Unit, ...] = ("tokens", "calls")


class Purse(Struct):
    """One unit's balances: `credit` from top-ups, `allowance` from the plan, and what is held."""

    credit: int = 0
    allowance: int = 0
    held_credit: int = 0
    held_allowance: int = 0

    @property
    def total(self) -> int:
        return self.credit + self.allowance

    @property
    def held(self) -> int:
        return self.held_credit + self.held_allowance

    @property
    def available(self) -> int:
        return self.total - self.held

    def split(self, amount: int) -> tuple[int, int]:
        """Divide an amount into credit and allowance. The allowance goes first."""
        allowance = min(amount, self.allowance - self.held_allowance)
        return amount - allowance, allowance


class Account(Struct):
    id: int
    name: str
    created: float
    admin: bool
    unmetered: bool
    suspended: bool
    plan: str | None
    requests_per_minute: int | None
    concurrent: int | None
    renewals: int
    renews_at: float
    rate_clock: float
    in_flight: int
    tokens: Purse
    calls: Purse

    def purse(self, unit: Unit) -> Purse:
        return self.tokens if unit == "tokens" else self.calls

    def row(self) -> tuple[Any, ...]:
        return (*astuple(self)[:-2], *astuple(self.tokens), *astuple(self.calls))

    @classmethod
    def of(cls, row: Row) -> Self:
        fields: list[Any] = [*row[:-8], Purse(*row[-8:-4]), Purse(*row[-4:])]
        fields[3:6] = map(bool, fields[3:6])
        return cls(*fields)


_COLUMNS = [
    *Account.__struct_fields__[:-2],
    *(f"{unit}_{name}" for unit in UNITS for name in Purse.__struct_fields__),
]
SELECT_ACCOUNTS = f"SELECT {', '.join(_COLUMNS)} FROM accounts"
UPDATE_ACCOUNT = f"UPDATE accounts SET {', '.join(f'{c} = ?' for c in _COLUMNS[1:])} WHERE id = ?"
