"""`ferrule accounts`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import UNSET

from ferrule.cli.common import DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir, show, with_store
from ferrule.store import Store, views
from ferrule.store.account import Account
from ferrule.store.accounts import NewAccount, Terms, TopUp

app = typer.Typer(help="Accounts and their balances.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's name.")]
PlanName = Annotated[str | None, typer.Option(help="A plan of the catalogue.")]
Limit = Annotated[int | None, typer.Option(min=0, max=10**9, help="0 leaves it to the plan.")]

_LISTED = ("name", "tokens", "held", "calls", "plan", "admin", "unmetered", "suspended")


def _show(
    work: Callable[[Store], Awaitable[Account]], as_json: bool, data_dir: Path, config: Path | None
) -> None:
    async def summary(store: Store) -> dict[str, Any]:
        return views.summary(await work(store), store.plans)

    show(with_store(data_dir, config, summary), as_json)


@app.command()
def create(
    name: Name,
    tokens: Annotated[int, typer.Option(min=0, max=10**15, help="The opening balance.")] = 0,
    calls: Annotated[int, typer.Option(min=0, max=10**15, help="The opening calls.")] = 0,
    plan: PlanName = None,
    unmetered: Annotated[bool, typer.Option("--unmetered", help="Never run out.")] = False,
    admin: Annotated[bool, typer.Option("--admin", help="Its keys may manage all.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Make an account. It has nothing unless it is given some."""
    new = NewAccount(name, tokens, calls, plan, admin, unmetered)
    _show(lambda store: store.accounts.create(new), as_json, data_dir, config)


@app.command("list")
def list_all(
    as_json: AsJson = False, data_dir: DataDir = DEFAULT_DATA_DIR, config: ConfigFile = None
) -> None:
    """List the accounts."""

    async def work(store: Store) -> list[dict[str, Any]]:
        return [views.summary(account, store.plans) for account in await store.accounts.all()]

    found = with_store(data_dir, config, work)
    show(found if as_json else [{key: one[key] for key in _LISTED} for one in found], as_json)


@app.command("show")
def show_one(
    name: Name,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Show one account."""
    _show(lambda store: store.accounts.named(name), as_json, data_dir, config)


@app.command()
def topup(
    name: Name,
    tokens: Annotated[int, typer.Option(help="Tokens to add; negative for a correction.")] = 0,
    calls: Annotated[int, typer.Option(help="Calls to add; negative for a correction.")] = 0,
    reference: Annotated[str | None, typer.Option(help="The same one twice credits once.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Add to an account's balance."""

    async def work(store: Store) -> Account:
        account = await store.accounts.named(name)
        if not await store.accounts.top_up(account.id, TopUp(tokens, calls, reference)):
            typer.echo(f"{reference} was credited before; nothing was added.", err=True)
        return await store.accounts.get(account.id)

    _show(work, as_json, data_dir, config)


@app.command("set")
def amend(
    name: Name,
    plan: Annotated[
        str | None, typer.Option(help="A plan of the catalogue, or '' for none.")
    ] = None,
    requests_per_minute: Limit = None,
    concurrent: Limit = None,
    suspended: Annotated[
        bool | None, typer.Option("--suspend/--resume", help="Refuse its keys, or stop that.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Change an account's plan or limits, or suspend it."""
    given: list[Any] = [plan, requests_per_minute, concurrent, suspended]
    terms = Terms(*(UNSET if value is None else value for value in given))

    async def work(store: Store) -> Account:
        return await store.accounts.amend((await store.accounts.named(name)).id, terms)

    _show(work, as_json, data_dir, config)
