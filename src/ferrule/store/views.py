"""An account as callers and operators see it."""

from datetime import UTC, datetime
from typing import Any

from ferrule.store.account import Account
from ferrule.store.plans import Plans


def balance(account: Account) -> dict[str, Any]:
    metered = not account.unmetered
    return {
        "tokens": account.tokens.available if metered else None,
        "held": account.tokens.held,
        "calls": account.calls.available if metered else None,
    }


def summary(account: Account, plans: Plans) -> dict[str, Any]:
    rate, concurrent = plans.limits(account)
    renews = account.renews_at
    return {
        "name": account.name,
        **balance(account),
        "plan": account.plan,
        "allowance_tokens": account.tokens.allowance - account.tokens.held_allowance,
        "allowance_calls": account.calls.allowance - account.calls.held_allowance,
        "renews": datetime.fromtimestamp(renews, UTC) if renews else None,
        "requests_per_minute": rate,
        "concurrent": concurrent,
        "admin": account.admin,
        "unmetered": account.unmetered,
        "suspended": account.suspended,
    }
