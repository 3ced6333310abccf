"""The `ferrule` command."""

import sqlite3
import sys

import typer

from ferrule.cli import accounts, keys, ledger, schema, serving, usage
from ferrule.core.errors import ApiError, SetupError

app = typer.Typer(
    help="An LLM API that you host yourself.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command()(serving.pull)
app.command()(usage.usage)
app.add_typer(accounts.app, name="accounts")
app.add_typer(keys.app, name="keys")
app.add_typer(ledger.app, name="ledger")
app.add_typer(schema.app, name="schema")


def main() -> None:
    try:
        app(prog_name="ferrule")
    except (SetupError, ApiError, OSError, sqlite3.Error) as error:
        sys.exit(f"ferrule: {error}")
