"""An account as operators see it, in the commands and in the admin API."""

from typing import Any

from ferrule.store.account import Account


def balance(account: Account) -> dict[str, Any]:
    metered = not account.unmetered
    return {
        "tokens": account.tokens.available if metered else None,
        "held": account.tokens.held,
        "calls": account.calls.available if metered else None,
    }


def summary(account: Account) -> dict[str, Any]:
    flags = {"admin": account.admin, "unmetered": account.unmetered}
    return {"name": account.name, **balance(account), **flags}
