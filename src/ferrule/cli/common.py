"""The options that every command takes, and how results are shown."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import platformdirs
import typer

from ferrule.config import load_config
from ferrule.store import Store, locate, open_store

T = TypeVar("T")

DEFAULT_DATA_DIR = platformdirs.user_data_path("ferrule")

DataDir = Annotated[Path, typer.Option(envvar="FERRULE_DATA_DIR", help="Where the database is.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", envvar="FERRULE_CONFIG", help="The TOML catalogue.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def with_store(data_dir: Path, config: Path | None, work: Callable[[Store], Awaitable[T]]) -> T:
    plans = load_config(config).plans

    async def run() -> T:
        async with open_store(locate(data_dir)) as store:
            store.plans.named |= plans
            return await work(store)

    return asyncio.run(run())


def show(found: Any, as_json: bool) -> None:
    """Print a list of records as a table, or one record as a column."""
    data = msgspec.to_builtins(found)
    if as_json:
        return print(json.dumps(data, indent=2))
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=isinstance(data, list))
    if isinstance(data, dict):
        data = [{"field": _label(name), "value": value} for name, value in data.items()]
    for name in data[0] if data else ():
        table.add_column(_label(name), overflow="fold")
    for record in data:
        table.add_row(*map(_cell, record.values()))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 10_000
    return console.print(table if data else "None yet.")


def _label(name: str) -> str:
    return name.replace("_", " ")


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value)
    return "-" if value is None else str(value)
