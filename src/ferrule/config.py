"""The operator's TOML file."""

import math
import tomllib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field

from ferrule.core.errors import SetupError
from ferrule.core.events import Usage
from ferrule.core.request import Effort, Sampling

DEFAULT_SOURCE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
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

    def output_within(self, amount: int, prompt: int) -> int:
        """How many tokens of output an amount pays for, after the prompt."""
        left = amount - self.at_most(prompt, 0)
        return int(left // self.output) if self.output else 2**31 * (left >= 0)


class ModelConfig(Section):
    source: str = ""
    upstream: list[str] | str = []
    instructions: str | None = None
    aliases: list[str] = []
    context: Annotated[int, Meta(ge=16)] | None = None
    sampling: Sampling = field(default_factory=Sampling)
    default_max_tokens: Positive = 4096
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    schema_keywords: Literal["all", "subset"] = "all"
    tools: bool = True
    vision: bool | None = None
    reasoning: bool | None = None
    price: Price = field(default_factory=Price)
    billing: Literal["tokens", "calls"] = "tokens"

    slots: Annotated[int, Meta(ge=1, le=192)] = 16
    kv_tokens: Annotated[int, Meta(ge=256)] | None = None
    threads: Positive | None = None
    gpu_layers: int = -1

    upstream_model: str | None = None
    api_key_env: str | None = None
    tokenizer: str | None = None
    extra_body: dict[str, Any] = {}
    omit: list[str] = []
    reasoning_efforts: Annotated[list[Effort], Meta(min_length=1)] | None = None
    timeout_seconds: Seconds = 600

    def __post_init__(self) -> None:
        if bool(self.source) == bool(self.replicas):
            raise ValueError("a model needs either `source` or `upstream`")

    @property
    def replicas(self) -> list[str]:
        urls = [self.upstream] if isinstance(self.upstream, str) else self.upstream
        return list(dict.fromkeys(map(base_url, urls)))


def _is_http(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not parts.username


def base_url(url: str) -> str:
    if not _is_http(url):
        raise ValueError("an upstream is a URL such as http://host:8000/v1, with no key in it")
    return url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")


class Plan(Section):
    tokens: Count = 0
    calls: Count = 0
    period: Literal["day", "month"] = "month"
    requests_per_minute: Positive | None = None
    concurrent: Positive | None = None

    def renews_after(self, now: float) -> float:
        today = datetime.fromtimestamp(now // 86_400 * 86_400, UTC)
        if self.period == "day":
            return (today + timedelta(days=1)).timestamp()
        return (today.replace(day=1) + timedelta(days=32)).replace(day=1).timestamp()


class Limits(Section):
    body_bytes: Positive = 32 * 2**20
    json_depth: Annotated[int, Meta(ge=8, le=256)] = 128
    schema_bytes: Positive = 2**20
    schema_seconds: Seconds = 5
    tools: Positive = 512
    image_pixels: Positive = 64_000_000
    file_pages: Positive = 1000
    file_seconds: Seconds = 30
    file_memory_mb: Positive = 2048
    attachments: Positive = 500
    queue: Positive = 1024
    queue_seconds: Seconds = 540
    drain_seconds: Positive = 60
    stored_response_days: Annotated[float, Meta(gt=0)] = 30
    stored_response_bytes: Positive = 256 * 2**20
    engine_memory_mb: Positive | None = None


class SearchConfig(Section):
    provider: Literal["searxng", "brave"]
    url: str = ""
    api_key_env: str | None = None
    results: Annotated[int, Meta(ge=1, le=20)] = 5
    timeout_seconds: Seconds = 10

    def __post_init__(self) -> None:
        if self.provider == "brave" and not self.api_key_env:
            raise ValueError("Brave needs `api_key_env`")
        if (self.url or self.provider == "searxng") and not _is_http(self.url):
            raise ValueError("`url` must be such as http://host:8080, with no key in it")


class Config(Section):
    default_model: str | None = None
    models: dict[str, ModelConfig] = {}
    fetch_urls: bool = False
    search: SearchConfig | None = None
    plans: dict[str, Plan] = {}
    limits: Limits = field(default_factory=Limits)


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_each(table, "models", ModelConfig)
        _check_each(table, "plans", Plan)
        config = msgspec.convert(table, Config)
        _check_names(config)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise SetupError(f"{path}: {error}") from error
    for model in config.models.values():
        for key in ("source", "tokenizer"):
            if (name := getattr(model, key)) and (beside := path.parent / name).exists():
                setattr(model, key, str(beside.resolve()))
    return config


def _check_each(document: dict[str, Any], group: str, kind: type[Section]) -> None:
    """Convert each table alone, since msgspec's paths leave out the keys of a table."""
    tables = document.get(group)
    for name, table in tables.items() if isinstance(tables, dict) else ():
        try:
            msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            raise ValueError(f"[{group}.{name}]: {error}") from error


def _check_names(config: Config) -> None:
    names = {name.casefold() for name in config.models}
    if len(names) < len(config.models):
        raise ValueError("two model ids differ only in letter case")
    if config.default_model and config.default_model.casefold() not in names:
        raise ValueError(f"default_model `{config.default_model}` is not under [models]")
