"""Holds and their settlement. A hold resolves once: whoever deletes its row settles it."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from ferrule.core.errors import NO_RETRY, ApiError, retry_after
from ferrule.core.events import Usage
from ferrule.store.account import Account, Purse, Unit
from ferrule.store.database import Database, Transaction, insert
from ferrule.store.entries import post
from ferrule.store.lanes import Lanes
from ferrule.store.plans import Plans

LEASE_SECONDS = 30.0

Status = Literal["completed", "cancelled", "failed", "expired", "refused"]


class Claim(Struct):
    """The most that a request could cost."""

    request: str
    account: int
    key: str
    model: str
    unit: Unit
    price: str
    amount: int


class Charge(Struct, frozen=True):
    cost: int = 0
    usage: Usage = Usage()


_CLAIM = Claim.__struct_fields__
_SOURCES = ("credit", "allowance", "renewals")
_CHARGE = ("cost", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
_INSERT = insert("holds", [*_CLAIM, *_SOURCES, "expires"])
_RENEW = f"""UPDATE holds SET expires = ?, {", ".join(f"{c} = ?" for c in _CHARGE)}
    WHERE request = ? RETURNING 1"""
_EXTEND = """UPDATE holds SET amount = amount + ?, credit = credit + ?, allowance = allowance + ?
    WHERE request = ?"""
_DELETE = f"""DELETE FROM holds WHERE request = ? AND expires < ?
    RETURNING {", ".join(_CLAIM + _SOURCES + _CHARGE)}"""


class Ledger:
    def __init__(self, database: Database, lanes: Lanes, plans: Plans) -> None:
        self._database = database
        self._lanes = lanes
        self._plans = plans

    async def hold(self, claim: Claim) -> None:
        await self._lanes.apply(claim.account, partial(_hold, claim, self._plans))

    async def extend(self, claim: Claim, more: int) -> bool:
        """Hold more for a request. False, and nothing happens, if the account has too little."""
        if extended := await self._lanes.apply(claim.account, partial(_extend, claim, more)):
            claim.amount += more
        return extended

    async def renew(self, claim: Claim, delivered: Charge) -> bool:
        """Extend the lease and note what to charge should this process die. False if it is gone."""

        async def change(tx: Transaction, _: Account) -> bool:
            values = time.time() + LEASE_SECONDS, delivered.cost, *astuple(delivered.usage)
            return bool(await tx.run(_RENEW, *values, claim.request))

        return await self._lanes.apply(claim.account, change)

    async def settle(self, claim: Claim, status: Status, charge: Charge) -> bool:
        """Replace the hold by the charge. False, and nothing happens, if the hold is gone."""
        change = partial(_settle, claim.request, float("inf"), status, charge)
        return await self._lanes.apply(claim.account, change)

    async def ended_as(self, claim: Claim) -> str | None:
        """How a request was settled, for when a commit's outcome was lost on the way."""
        sql = "SELECT status FROM ledger WHERE account = ? AND request = ? ORDER BY id DESC LIMIT 1"
        rows = await self._database.scan(sql, claim.account, claim.request)
        return rows[0][0] if rows else None

    async def open_holds(self) -> int:
        [(count,)] = await self._database.scan("SELECT count(*) FROM holds")
        return int(count)

    async def expire(self, now: float) -> None:
        """Settle the holds of dead processes at the figure that they last noted."""
        lapsed = "SELECT request, account FROM holds WHERE expires < ?"
        for request, account in await self._database.lookup(lapsed, now):
            await self._lanes.apply(account, partial(_settle, request, now, "expired", None))


async def _hold(claim: Claim, plans: Plans, tx: Transaction, account: Account) -> ApiError | None:
    await plans.renew(tx, account, now := time.time())
    purse = account.purse(claim.unit)
    amount = 0 if account.unmetered else claim.amount
    if amount > purse.available:
        return _quota_exceeded(claim, purse)
    if refusal := plans.admit(account, now):
        return refusal
    credit, allowance = purse.split(amount)
    purse.held_credit += credit
    purse.held_allowance += allowance
    account.in_flight += 1
    sources = credit, allowance, account.renewals
    await tx.defer(_INSERT, *astuple(claim), *sources, now + LEASE_SECONDS)
    return None


async def _extend(claim: Claim, more: int, tx: Transaction, account: Account) -> bool:
    if not (rows := await tx.run("SELECT renewals FROM holds WHERE request = ?", claim.request)):
        return False
    purse, amount = account.purse(claim.unit), 0 if account.unmetered else more
    # A hold draws on the allowance of one period only.
    credit, allowance = purse.split(amount) if rows[0][0] == account.renewals else (amount, 0)
    if credit > purse.credit - purse.held_credit:
        return False
    purse.held_credit += credit
    purse.held_allowance += allowance
    await tx.run(_EXTEND, more, credit, allowance, claim.request)
    return True


def _quota_exceeded(claim: Claim, purse: Purse) -> ApiError:
    hint = "Lower max_tokens, or top up." if claim.unit == "tokens" else "No calls are left."
    details = {"needed": claim.amount, "available": purse.available, "hint": hint}
    if claim.amount > purse.total:
        return ApiError(429, "Quota exceeded", "insufficient_quota", None, details, NO_RETRY)
    details["hint"] = "The account's other requests hold the rest. Retry when they end."
    return ApiError(429, "Quota exceeded", "balance_held", None, details, retry_after(1))


async def _settle(
    request: str,
    expired_by: float,
    status: Status,
    charge: Charge | None,
    tx: Transaction,
    account: Account,
) -> bool:
    if not (rows := await tx.run(_DELETE, request, expired_by)):
        await tx.flush()  # The hold may be of this very commit.
        if not (rows := await tx.run(_DELETE, request, expired_by)):
            return False
    claim = Claim(*rows[0][: len(_CLAIM)])
    sources, (noted, *counts) = rows[0][len(_CLAIM) : -len(_CHARGE)], rows[0][-len(_CHARGE) :]
    charge = charge or Charge(noted, Usage(*counts))
    cost = min(charge.cost, claim.amount)
    credit, allowance = _release(account, claim.unit, sources, cost)
    if status != "refused":
        facts = dict(zip(_CHARGE, (cost, *astuple(charge.usage)), strict=True))
        await post(
            tx, account, "charge", claim.unit, -credit, -allowance, status=status,
            request=request, key=claim.key, model=claim.model, price=claim.price, **facts,
        )  # fmt: skip
    return True


def _release(account: Account, unit: Unit, sources: Sequence[int], cost: int) -> tuple[int, int]:
    """Free a hold, and say how much credit and allowance pay for its cost."""
    credit, allowance, renewals = sources
    purse = account.purse(unit)
    account.in_flight -= 1
    purse.held_credit -= credit
    owed = min(cost, credit + allowance)  # An unmetered account held nothing.
    if renewals != account.renewals:
        # The allowance that was held has lapsed. It pays its share, and the rest of it is gone.
        return max(0, owed - allowance), 0
    purse.held_allowance -= allowance
    return purse.split(owed)
