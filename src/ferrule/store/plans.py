"""What a plan does to an account: its allowance, and its limits."""

from ferrule.config import Plan
from ferrule.core.errors import ApiError, retry_after
from ferrule.store.account import UNITS, Account
from ferrule.store.database import Transaction
from ferrule.store.entries import post

_NO_PLAN = Plan()


class Plans:
    def __init__(self) -> None:
        self.named: dict[str, Plan] = {}

    def of(self, account: Account) -> Plan:
        return self.named.get(account.plan or "", _NO_PLAN)

    def due(self, account: Account, now: float) -> bool:
        left = account.tokens.allowance or account.calls.allowance
        return now >= account.renews_at and bool(left or account.plan in self.named)

    async def renew(self, tx: Transaction, account: Account, now: float) -> None:
        """Replace the allowance if its period is over. Open holds keep their part of the old."""
        if not self.due(account, now):
            return
        plan = self.of(account)
        account.renewals += 1
        account.renews_at = 0 if plan is _NO_PLAN else plan.renews_after(now)
        for unit in UNITS:
            purse = account.purse(unit)
            purse.held_allowance = 0
            if change := getattr(plan, unit) - purse.allowance:
                await post(tx, account, "renewal", unit, allowance=change)

    def limits(self, account: Account) -> tuple[int | None, int | None]:
        """Requests a minute, and at once. The account's own come before its plan's."""
        plan = self.of(account)
        rate = account.requests_per_minute or plan.requests_per_minute
        return rate, account.concurrent or plan.concurrent

    def admit(self, account: Account, now: float) -> ApiError | None:
        """Count a request against the limits. A minute's worth may come in one burst."""
        rate, concurrent = self.limits(account)
        if concurrent and account.in_flight >= concurrent:
            return _limited(f"{concurrent} requests at once", 1)
        if rate:
            paid_until = max(account.rate_clock, now) + 60 / rate
            if (wait := paid_until - now - 60) > 1e-3:
                return _limited(f"{rate} requests a minute", wait)
            account.rate_clock = paid_until
        return None


def _limited(limit: str, seconds: float) -> ApiError:
    message = f"Rate limit reached: {limit}"
    return ApiError(429, message, "rate_limit_exceeded", headers=retry_after(seconds))
