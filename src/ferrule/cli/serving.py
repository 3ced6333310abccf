"""`ferrule serve` and `ferrule pull`."""

import asyncio
import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from ferrule.cli.common import DEFAULT_DATA_DIR, ConfigFile, DataDir, with_store
from ferrule.config import DEFAULT_SOURCE, Config, ModelConfig, load_config
from ferrule.core.errors import ApiError, SetupError
from ferrule.store import Store, locate
from ferrule.store.accounts import NewAccount

_SOURCE_HELP = (
    "A hub repository (org/name or org/name:Q4_K_M), a .gguf file or a safetensors folder."
)


def serve(
    model: Annotated[
        str | None, typer.Option(help=_SOURCE_HELP, show_default=DEFAULT_SOURCE)
    ] = None,
    upstream: Annotated[
        list[str] | None,
        typer.Option(help="Front every model of this server; repeat for replicas."),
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

    flags = {"context": context, "aliases": alias, "default_max_tokens": default_max_tokens}
    given = {key: value for key, value in flags.items() if value}
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def read_config() -> Config:
        config = load_config(config_file)
        if config.models and (given or model or upstream):
            raise SetupError(f"{config_file} has [models]: set the model there, not with options")
        config.models = config.models or _models(model, upstream, given)
        return config

    def announce(config: Config) -> None:
        if key := with_store(data_dir, config_file, _create_owner):
            print(
                f"The owner's key, shown this once:\n\n  {key}\n\nTry it:\n\n{_request(url, key)}\n"
            )
        print(f"Serving {', '.join(config.models)} at {url}/v1", flush=True)

    launch(read_config, locate(data_dir), (host, port), workers, announce)


def _models(
    source: str | None, upstream: list[str] | None, given: dict[str, Any]
) -> dict[str, ModelConfig]:
    if not upstream:
        source = source or DEFAULT_SOURCE
        return {_model_id(source): ModelConfig(source=source, **given)}
    if source:
        raise SetupError("Give --model or --upstream. To serve both kinds, use --config.")
    from ferrule.upstream.discovery import discover

    return {id: replace(found, **given) for id, found in asyncio.run(discover(upstream)).items()}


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
        owner = await store.accounts.create(NewAccount("owner", admin=True, unmetered=True))
    except ApiError as error:
        if error.status == 409:
            return None
        raise
    return await store.keys.create(owner.id)


def _request(url: str, key: str) -> str:
    body = json.dumps({"messages": [{"role": "user", "content": "Say hello."}]})
    lines = [f"  curl {url}/v1/chat/completions", f"-H 'Authorization: Bearer {key}'"]
    return " \\\n    ".join([*lines, f"-d {shlex.quote(body)}"])
