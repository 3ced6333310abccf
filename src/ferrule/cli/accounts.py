"""`ferrule accounts`."""

from typing import Annotated

import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir, show, with_store
from ferrule.store import Store, views
from ferrule.store.account import Account
from ferrule.store.accounts import TopUp

app = typer.Typer(help="Accounts and their balances.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's name.")]


@app.command()
def create(
    name: Name,
    tokens: Annotated[int, typer.Option(min=0, max=10**15, help="The opening balance.")] = 0,
    calls: Annotated[int, typer.Option(min=0, max=10**15, help="The opening calls.")] = 0,
    unmetered: Annotated[bool, typer.Option("--unmetered", help="Never run out.")] = False,
    admin: Annotated[bool, typer.Option("--admin", help="Its keys may manage all.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Make an account. It has nothing unless it is given some."""

    async def work(store: Store) -> Account:
        account = await store.accounts.create(name, admin, unmetered)
        if tokens or calls:
            await store.accounts.top_up(account.id, TopUp(tokens, calls))
        return await store.accounts.get(account.id)

    show(views.summary(with_store(data_dir, config, work)), as_json)


@app.command("list")
def list_all(
    as_json: AsJson = False, data_dir: DataDir = DEFAULT_DATA_DIR, config: ConfigFile = None
) -> None:
    """List the accounts."""
    accounts = with_store(data_dir, config, lambda store: store.accounts.all())
    show([views.summary(account) for account in accounts], as_json)


@app.command("show")
def show_one(
    name: Name,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Show one account."""
    show(views.summary(with_store(data_dir, config, lambda s: s.accounts.named(name))), as_json)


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

    show(views.summary(with_store(data_dir, config, work)), as_json)
