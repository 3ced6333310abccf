"""`ferrule serve` and `ferrule pull`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ferrule.cli.common import DEFAULT_DATA_DIR, ConfigFile, DataDir, with_store
from ferrule.config import DEFAULT_SOURCE, ModelConfig, load_config
from ferrule.core.errors import ApiError, SetupError
from ferrule.store import Store

_SOURCE_HELP = (
    "A hub repository (org/name or org/name:Q4_K_M), a .gguf file or a safetensors folder."
)


def serve(
    model: Annotated[
        str | None, typer.Option(help=_SOURCE_HELP, show_default=DEFAULT_SOURCE)
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="HTTP processes; they share one engine.")] = 1,
    context: Annotated[int | None, typer.Option(min=16, help="The model's context size.")] = None,
    default_max_tokens: Annotated[
        int | None, typer.Option(min=1, help="The output limit of requests that send none.")
    ] = None,
    alias: Annotated[list[str] | None, typer.Option(help="Another id, or a glob of ids.")] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config_file: ConfigFile = None,
) -> None:
    """Serve models. The first start prints the owner's key."""
    from ferrule.server.launch import launch

    config = load_config(config_file)
    flags = {"source": model, "context": context, "aliases": alias}
    given = {k: v for k, v in (flags | {"default_max_tokens": default_max_tokens}).items() if v}
    if config.models and given:
        raise SetupError(f"{config_file} has [models]: set the model there, not with options")
    if not config.models:
        only = msgspec.convert({"source": DEFAULT_SOURCE} | given, ModelConfig)
        config.models = {_model_id(only.source): only}
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def announce() -> None:
        if key := with_store(data_dir, config_file, _create_owner):
            print(
                f"The owner's key, shown this once:\n\n  {key}\n\nTry it:\n\n{_request(url, key)}\n"
            )
        print(f"Serving {', '.join(config.models)} at {url}/v1", flush=True)

    launch(config, data_dir, host, port, workers, announce)


def pull(
    source: Annotated[str, typer.Argument(help=_SOURCE_HELP)],
    data_dir: DataDir = DEFAULT_DATA_DIR,
    config_file: ConfigFile = None,
) -> None:
    """Download and convert a model, and print the path of its GGUF file."""
    from ferrule.engine.files import fetch

    print(fetch(source))


def _model_id(source: str) -> str:
    """Callers see the id, so it never shows a local path."""
    path = Path(source).expanduser()
    local = path.exists() or path.is_absolute()
    return path.resolve().name.removesuffix(".gguf") if local else source


async def _create_owner(store: Store) -> str | None:
    try:
        owner = await store.accounts.create("owner", admin=True, unmetered=True)
    except ApiError as error:
        if error.status == 409:
            return None
        raise
    return await store.keys.create(owner.id)


def _request(url: str, key: str) -> str:
    body = json.dumps({"messages": [{"role": "user", "content": "Say hello."}]})
    lines = [f"  curl {url}/v1/chat/completions", f"-H 'Authorization: Bearer {key}'"]
    return " \\\n    ".join([*lines, f"-d {shlex.quote(body)}"])
