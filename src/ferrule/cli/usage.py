"""`ferrule usage`."""

import sys
from typing import Annotated

import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir, show, with_store
from ferrule.store import Store
from ferrule.store import usage as charges


def usage(
    account: Annotated[str | None, typer.Option(help="Only this account's.")] = None,
    days: Annotated[int | None, typer.Option(min=1, help="Only the last so many days.")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, in UTF-8.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Show usage by account, key, model and UTC day."""

    async def work(store: Store) -> list[charges.Day]:
        return await charges.days(store.database, await store.accounts.chosen(account), days)

    totals = with_store(data_dir, config, work)
    if as_csv:
        sys.stdout.buffer.write(charges.as_csv(totals).encode())
    else:
        show(totals, as_json)
