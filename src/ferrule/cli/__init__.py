"""The `ferrule` command."""

import logging
import sqlite3
import sys
from collections.abc import Callable

import typer

from ferrule.cli import accounts, extract, keys, ledger, schema, serving, usage
from ferrule.core.errors import ApiError, SetupError


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"  ferrule {command}" for command in commands)])


app = typer.Typer(
    help="An LLM API that you host yourself.",
    epilog=_examples("serve", "accounts create acme --tokens 1000000", "keys create acme"),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[Callable[..., None], list[str]] = {
    serving.serve: [
        "serve --model HuggingFaceTB/SmolLM2-360M-Instruct",
        "serve --upstream http://127.0.0.1:8001 --workers 4",
        "serve --config catalogue.toml --host 0.0.0.0",
    ],
    serving.pull: ["pull HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0"],
    extract.extract: [
        "extract --schema invoice.json invoices/ --out records.jsonl",
        "extract --schema ticket.json tickets.jsonl --field body --out records.jsonl",
    ],
    usage.usage: ["usage --days 7", "usage --account acme --csv > acme.csv"],
}
_GROUPS = {
    "accounts": (
        accounts.app,
        ["create acme --tokens 1000000", "topup acme --tokens 500 --reference order-17"],
    ),
    "keys": (keys.app, ["create acme --label production", "list acme", "revoke fk-0123456789ab"]),
    "ledger": (ledger.app, ["verify"]),
    "schema": (schema.app, ["check invoice.json"]),
}
for _command, _uses in _COMMANDS.items():
    app.command(epilog=_examples(*_uses))(_command)
for _name, (_group, _uses) in _GROUPS.items():
    app.add_typer(_group, name=_name, epilog=_examples(*(f"{_name} {use}" for use in _uses)))


def main() -> None:
    logging.getLogger("ferrule.store").addHandler(logging.NullHandler())
    try:
        app(prog_name="ferrule")
    except (SetupError, ApiError, OSError, sqlite3.Error) as error:
        cause = error.__cause__
        hint = f": {cause}. Is its disk full?" if isinstance(cause, sqlite3.Error) else ""
        sys.exit(f"ferrule: {error}{hint}")
