"""The operator's TOML file."""

import math
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from ferrule.core.errors import SetupError
from ferrule.core.events import Usage
from ferrule.core.request import Sampling

DEFAULT_SOURCE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0, le=10**15)]


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Price(Section):
    """Balance tokens for each model token."""

    input: Decimal = Decimal(1)
    cached: Decimal = Decimal(1)
    output: Decimal = Decimal(1)

    def __post_init__(self) -> None:
        if not all(p.is_finite() and p >= 0 for p in (self.input, self.cached, self.output)):
            raise ValueError("A price must be zero or more")

    def of(self, usage: Usage) -> int:
        read = (usage.input - usage.cached) * self.input + usage.cached * self.cached
        return math.ceil(read + usage.output * self.output)

    def at_most(self, prompt: int, output: int) -> int:
        return math.ceil(prompt * max(self.input, self.cached) + output * self.output)


class ModelConfig(Section):
    source: str
    instructions: str | None = None
    aliases: list[str] = []
    context: Annotated[int, Meta(ge=16)] | None = None
    sampling: Sampling = field(default_factory=Sampling)
    default_max_tokens: Positive = 4096
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    schema_keywords: Literal["all", "subset"] = "all"
    tools: bool = True
    price: Price = field(default_factory=Price)

    slots: Annotated[int, Meta(ge=1, le=192)] = 16
    kv_tokens: Annotated[int, Meta(ge=256)] | None = None
    threads: Positive | None = None
    gpu_layers: int = -1


class Limits(Section):
    body_bytes: Positive = 32 * 2**20
    json_depth: Annotated[int, Meta(ge=8, le=256)] = 128
    schema_bytes: Positive = 2**20
    schema_seconds: Annotated[float, Meta(gt=0)] = 5
    tools: Positive = 512
    queue: Positive = 1024
    queue_seconds: Annotated[float, Meta(gt=0)] = 540
    stored_response_days: Annotated[float, Meta(gt=0)] = 30
    stored_response_bytes: Positive = 256 * 2**20
    engine_memory_mb: Positive | None = None


class Config(Section):
    default_model: str | None = None
    models: dict[str, ModelConfig] = {}
    limits: Limits = field(default_factory=Limits)


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_models(table.get("models"))
        config = msgspec.convert(table, Config)
        _check_names(config)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise SetupError(f"{path}: {error}") from error
    for model in config.models.values():
        if (beside := path.parent / model.source).exists():
            model.source = str(beside.resolve())
    return config


def _check_models(models: object) -> None:
    """Convert each model alone, since msgspec's paths leave out the keys of a table."""
    for name, table in models.items() if isinstance(models, dict) else ():
        try:
            msgspec.convert(table, ModelConfig)
        except msgspec.ValidationError as error:
            raise ValueError(f"[models.{name}]: {error}") from error


def _check_names(config: Config) -> None:
    names = {name.casefold() for name in config.models}
    if len(names) < len(config.models):
        raise ValueError("two model ids differ only in letter case")
    if config.default_model and config.default_model.casefold() not in names:
        raise ValueError(f"default_model `{config.default_model}` is not under [models]")
