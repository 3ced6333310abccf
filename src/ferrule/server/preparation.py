"""Fetching and checking what the catalogue names, before any worker needs it."""

import os
from pathlib import Path

from ferrule.config import Config
from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch, fetch_tokenizer
from ferrule.engine.protocol import EngineSettings, ModelSpec


def plan_engine(config: Config, socket: str) -> tuple[dict[str, ModelSpec], EngineSettings]:
    from ferrule.engine.sizing import memory_bound, size_model

    limits = config.limits
    memory = memory_bound(limits.engine_memory_mb)
    embedded = {id: model for id, model in config.models.items() if model.source}
    specs = {id: size_model(fetch(model.source), model, memory) for id, model in embedded.items()}
    default = (config.default_model or next(iter(config.models))).casefold()
    preload = next((spec for id, spec in specs.items() if id.casefold() == default), None)
    return specs, EngineSettings(socket, preload, memory, limits.queue, limits.queue_seconds)


def prepare_upstreams(config: Config) -> None:
    if config.search:
        _check_key("search", config.search.api_key_env)
    for id, model in config.models.items():
        _check_key(f"models.{id}", model.api_key_env)
        if model.tokenizer and not model.source:
            from ferrule.upstream.counting import Tokenizer

            model.tokenizer = str(fetch_tokenizer(model.tokenizer))
            Tokenizer(Path(model.tokenizer))


def _check_key(table: str, variable: str | None) -> None:
    if variable and not os.environ.get(variable):
        raise SetupError(f"[{table}]: the variable {variable} is not set")
