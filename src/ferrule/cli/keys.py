"""`ferrule keys`."""

from typing import Annotated

import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir, show, with_store
from ferrule.store import Store
from ferrule.store.keys import Key

app = typer.Typer(help="API keys.", no_args_is_help=True)


@app.command()
def create(
    account: Annotated[str, typer.Argument(help="The account that pays.")],
    model: Annotated[list[str] | None, typer.Option(help="Allow only these model ids.")] = None,
    label: Annotated[str, typer.Option(help="What the key is for.")] = "",
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""

    async def work(store: Store) -> str:
        return await store.keys.create((await store.accounts.named(account)).id, label, model)

    print(with_store(data_dir, config, work))


@app.command("list")
def list_all(
    account: Annotated[str | None, typer.Argument(help="Only this account's.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """List the keys by their ids."""

    async def work(store: Store) -> list[Key]:
        return await store.keys.all(await store.accounts.chosen(account))

    show(with_store(data_dir, config, work), as_json)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key, or its id.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Revoke a key, at once."""
    with_store(data_dir, config, lambda store: store.keys.revoke(key))
    print("Revoked.")
