"""`ferrule ledger`."""

import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, ConfigFile, DataDir, with_store
from ferrule.store.audit import differences

app = typer.Typer(help="The record of every top-up and charge.", no_args_is_help=True)


@app.command()
def verify(data_dir: DataDir = DEFAULT_DATA_DIR, config: ConfigFile = None) -> None:
    """Recompute every balance from the ledger. Exits with 1 on a difference."""
    found = with_store(data_dir, config, lambda store: differences(store.database))
    print("\n".join(found) or "Every balance agrees with the ledger.")
    raise typer.Exit(1 if found else 0)
