"""`ferrule extract`."""

import asyncio
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ferrule.bulk.inputs import Inputs
from ferrule.bulk.results import failures_path, open_results
from ferrule.cli.common import DEFAULT_DATA_DIR, ConfigFile, DataDir
from ferrule.config import base_url
from ferrule.core.errors import SetupError

_INSTRUCTIONS = "Extract a JSON record from the user's text. Copy values exactly."


def extract(
    paths: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files, folders or JSON Lines.")
    ],
    schema: Annotated[Path, typer.Option(help="The JSON Schema of a record.")],
    out: Annotated[Path, typer.Option(help="Gets one record a line. A second run adds the rest.")],
    key: Annotated[str, typer.Option(envvar="FERRULE_KEY", help="An API key.")],
    url: Annotated[
        str, typer.Option(envvar="FERRULE_URL", help="The server.")
    ] = "http://127.0.0.1:8000",
    model: Annotated[str | None, typer.Option(help="Another than the server's default.")] = None,
    field: Annotated[str | None, typer.Option(help="Where each JSON line has its text.")] = None,
    instructions: Annotated[str, typer.Option(help="The system prompt.")] = _INSTRUCTIONS,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="A record's output limit.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1024, help="The most at once.")] = 32,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Extract one record from each input, with a running server. Exits with 1 if any failed."""
    from rich import progress as bars
    from rich.console import Console

    from ferrule.bulk.client import Extraction

    try:
        server = base_url(url)
    except ValueError:
        raise SetupError("--url must be such as http://host:8000") from None
    fields = {"model": model, "max_tokens": max_tokens}
    extraction = Extraction(server, key.strip(), _read_schema(schema), instructions, fields)
    inputs = Inputs(paths, field, [out, failures_path(out), schema])
    ids = inputs.ids()
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(), "left"
    with open_results(out) as results:
        before = len(ids & results.done)
        with bars.Progress(
            *columns, console=Console(stderr=True), speed_estimate_period=300
        ) as bar:
            task = bar.add_task("", total=len(ids), completed=before)
            items = (item for item in inputs if item.id not in results.done)
            asyncio.run(extraction.run(items, results, concurrency, lambda: bar.advance(task)))
    new = len(ids) - before - results.failed
    typer.echo(f"{new} extracted, {before} done before, {results.failed} failed.", err=True)
    if results.failed:
        raise SetupError(f"{results.failures} says why. Run this again to retry those.")


def _read_schema(file: Path) -> bytes:
    try:
        return msgspec.json.format(file.read_text(encoding="utf-8-sig"), indent=-1).encode()
    except ValueError as error:
        raise SetupError(f"{file} is not JSON: {error}") from None
