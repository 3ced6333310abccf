"""Making, reading and topping up accounts."""

import time
from functools import partial

from msgspec import Struct

from ferrule.core.errors import ApiError, invalid
from ferrule.store.account import SELECT_ACCOUNTS, UNITS, Account, Unit
from ferrule.store.database import Database, Transaction, insert
from ferrule.store.entries import post
from ferrule.store.lanes import Lanes

_MOST = 10**15
_INSERT = insert("accounts", ["name", "folded_name", "created", "admin", "unmetered"])


class TopUp(Struct, forbid_unknown_fields=True):
    """A negative amount is a correction."""

    tokens: int = 0
    calls: int = 0
    reference: str | None = None

    def amounts(self) -> dict[Unit, int]:
        return {unit: amount for unit in UNITS if (amount := getattr(self, unit))}


class Accounts:
    def __init__(self, database: Database, lanes: Lanes) -> None:
        self._database = database
        self._lanes = lanes

    async def create(self, name: str, admin: bool = False, unmetered: bool = False) -> Account:
        if not (name.isprintable() and name == name.strip() and 0 < len(name) <= 200):
            raise invalid("An account's name is 1 to 200 printable characters", "name")
        async with self._database.transaction(durable=True) as tx:
            values = name, name.casefold(), time.time(), admin, unmetered
            if not await tx.run(f"{_INSERT} ON CONFLICT DO NOTHING RETURNING id", *values):
                raise ApiError(409, f"An account named {name} exists already")
        return await self.named(name)

    async def named(self, name: str) -> Account:
        sql = f"{SELECT_ACCOUNTS} WHERE folded_name = ?"
        if name.isprintable() and (rows := await self._database.lookup(sql, name.casefold())):
            return Account.of(rows[0])
        raise ApiError(404, f"No account is named {name}")

    async def get(self, account: int) -> Account:
        [row] = await self._database.lookup(f"{SELECT_ACCOUNTS} WHERE id = ?", account)
        return Account.of(row)

    async def all(self) -> list[Account]:
        rows = await self._database.scan(f"{SELECT_ACCOUNTS} ORDER BY id")
        return [Account.of(row) for row in rows]

    async def top_up(self, account: int, top_up: TopUp) -> bool:
        """False, and nothing happens, if this reference has been credited before."""
        if not top_up.amounts():
            raise invalid("A top-up needs tokens or calls")
        reference = top_up.reference
        if reference is not None and not (reference.isprintable() and 0 < len(reference) <= 200):
            raise invalid("A reference is 1 to 200 printable characters", "reference")
        return await self._lanes.apply(account, partial(_top_up, top_up), durable=True)


async def _top_up(top_up: TopUp, tx: Transaction, account: Account) -> bool | ApiError:
    amounts = top_up.amounts()
    earlier = "SELECT unit, credit FROM ledger WHERE account = ? AND reference = ?"
    if rows := await tx.run(earlier, account.id, top_up.reference):
        if {row[0]: row[1] for row in rows} == amounts:
            return False
        return ApiError(409, f"The reference {top_up.reference} was used for another amount")
    for unit, amount in amounts.items():
        purse = account.purse(unit)
        if (free := purse.credit - purse.held_credit) + amount < 0:
            return invalid(f"Only {free} {unit} can be taken back", unit)
        if purse.credit + amount > _MOST:
            return invalid(f"A balance is at most {_MOST} {unit}", unit)
    for unit, amount in amounts.items():
        await post(tx, account, "topup", unit, amount, reference=top_up.reference)
    return True
