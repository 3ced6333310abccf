"""Making, reading and topping up accounts."""

import time
from functools import partial
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict

from ferrule.config import Count
from ferrule.core.errors import ApiError, invalid
from ferrule.store.account import SELECT_ACCOUNTS, UNITS, Account, Unit
from ferrule.store.database import Database, Transaction, insert
from ferrule.store.entries import post
from ferrule.store.lanes import Lanes
from ferrule.store.plans import Plans

_MOST = 10**15
_INSERT = insert("accounts", ["name", "folded_name", "created", "admin", "unmetered", "plan"])


class TopUp(Struct, forbid_unknown_fields=True):
    """A negative amount is a correction."""

    tokens: int = 0
    calls: int = 0
    reference: str | None = None

    def amounts(self) -> dict[Unit, int]:
        return {unit: amount for unit in UNITS if (amount := getattr(self, unit))}


Limit = Annotated[int, Meta(ge=0, le=10**9)]


class Terms(Struct, forbid_unknown_fields=True):
    """What an operator can change. Null, an empty plan or a limit of 0 removes one."""

    plan: str | UnsetType | None = UNSET
    requests_per_minute: Limit | UnsetType | None = UNSET
    concurrent: Limit | UnsetType | None = UNSET
    suspended: bool | UnsetType = UNSET


class NewAccount(Struct, forbid_unknown_fields=True):
    name: str
    tokens: Count = 0
    calls: Count = 0
    plan: str | None = None
    admin: bool = False
    unmetered: bool = False


class Accounts:
    def __init__(self, database: Database, lanes: Lanes, plans: Plans) -> None:
        self._database = database
        self._lanes = lanes
        self._plans = plans

    async def create(self, new: NewAccount) -> Account:
        name = new.name
        if not (name.isprintable() and name == name.strip() and 0 < len(name) <= 200):
            raise invalid("An account's name is 1 to 200 printable characters", "name")
        self._check_plan(new.plan)
        async with self._database.transaction(durable=True) as tx:
            values = name, name.casefold(), time.time(), new.admin, new.unmetered, new.plan or None
            rows = await tx.run(f"{_INSERT} ON CONFLICT DO NOTHING RETURNING id", *values)
        if not rows:
            raise ApiError(409, f"An account named {name} exists already")
        if new.tokens or new.calls:
            await self.top_up(rows[0][0], TopUp(new.tokens, new.calls))
        return await self.named(name)

    async def named(self, name: str) -> Account:
        sql = f"{SELECT_ACCOUNTS} WHERE folded_name = ?"
        if name.isprintable() and (rows := await self._database.lookup(sql, name.casefold())):
            return await self._current(Account.of(rows[0]))
        raise ApiError(404, f"No account is named {name}")

    async def chosen(self, name: str | None) -> int | None:
        """The id to narrow a listing by, if a name is given."""
        return (await self.named(name)).id if name else None

    async def get(self, account: int) -> Account:
        [row] = await self._database.lookup(f"{SELECT_ACCOUNTS} WHERE id = ?", account)
        return await self._current(Account.of(row))

    async def all(self) -> list[Account]:
        rows = await self._database.scan(f"{SELECT_ACCOUNTS} ORDER BY id")
        return [await self._current(Account.of(row)) for row in rows]

    async def amend(self, account: int, terms: Terms) -> Account:
        """A new plan's allowance replaces the old at once."""
        self._check_plan(terms.plan or None)

        async def change(tx: Transaction, account: Account) -> Account:
            before = account.plan
            for name, value in asdict(terms).items():
                if value is not UNSET:
                    setattr(account, name, value if name == "suspended" else value or None)
            if account.plan != before:
                account.renews_at = 0
            await self._plans.renew(tx, account, time.time())
            return account

        return await self._lanes.apply(account, change, durable=True)

    async def top_up(self, account: int, top_up: TopUp) -> bool:
        """False, and nothing happens, if this reference has been credited before."""
        if not top_up.amounts():
            raise invalid("A top-up needs tokens or calls")
        reference = top_up.reference
        if reference is not None and not (reference.isprintable() and 0 < len(reference) <= 200):
            raise invalid("A reference is 1 to 200 printable characters", "reference")
        return await self._lanes.apply(account, partial(_top_up, top_up), durable=True)

    async def _current(self, account: Account) -> Account:
        due = self._plans.due(account, time.time())
        return await self.amend(account.id, Terms()) if due else account

    def _check_plan(self, name: str | None) -> None:
        if name and name not in self._plans.named:
            known = ", ".join(self._plans.named) or "none under [plans]; pass --config"
            raise invalid(f"No plan is named {name}. The catalogue has {known}.", "plan")


async def _top_up(top_up: TopUp, tx: Transaction, account: Account) -> bool | ApiError:
    amounts = top_up.amounts()
    earlier = "SELECT unit, credit FROM ledger WHERE account = ? AND reference = ?"
    await tx.flush()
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
