"""`ferrule schema`."""

from pathlib import Path
from typing import Annotated

import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, AsJson, ConfigFile, DataDir, show
from ferrule.core.errors import SetupError

app = typer.Typer(help="JSON Schemas.", no_args_is_help=True)


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A JSON Schema.")],
    as_json: AsJson = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config: ConfigFile = None,
) -> None:
    """Show which keywords are enforced while decoding, and which are checked afterwards."""
    from ferrule.schema.tasks import report

    try:
        show(report(file.read_text(encoding="utf-8-sig").encode()), as_json)
    except ValueError as error:
        raise SetupError(f"{file}: {error}") from None
