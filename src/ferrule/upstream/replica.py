"""One running server: its health, its load and what it says of its models."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any, TypeVar

import aiohttp
import msgspec
from msgspec import Struct, field

from ferrule.upstream.profiles import BY_OWNER, OLLAMA, UNKNOWN, Profile

log = logging.getLogger(__name__)

T = TypeVar("T")

BROKEN = (aiohttp.ClientError, OSError)

_PROBE = aiohttp.ClientTimeout(total=3)


class Offer(Struct):
    """What a server says of one model."""

    context: int | None = None
    profile: Profile = UNKNOWN
    can: list[str] = []


class _Meta(Struct):
    n_ctx: int | None = None


class _Architecture(Struct):
    input_modalities: list[str] = []


class _Listed(Struct):
    id: str
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None
    meta: _Meta | None = None
    architecture: _Architecture | None = None


class _Listing(Struct):
    data: list[_Listed] | None = None


class _Shown(Struct):
    parameters: str = ""
    capabilities: list[str] = []


class _Loaded(Struct):
    name: str
    context_length: int | None = None


class _Running(Struct):
    models: list[_Loaded] = field(default_factory=list)


class Replica:
    def __init__(self, session: aiohttp.ClientSession, url: str, key: str) -> None:
        self.url = url
        self.key = key
        self.up = True
        self.load = 0
        self.offers: dict[str, Offer] = {}
        self._session = session
        self._root = url.removesuffix("/v1")
        self._headers = {"content-type": "application/json", "accept-encoding": "identity"}
        self._headers |= {"authorization": f"Bearer {key}"} if key else {}

    def offer(self, model: str) -> Offer:
        """llama-server answers to any name, and Ollama adds a tag."""
        found = self.offers.get(model) or self.offers.get(f"{model}:latest")
        return found or (next(iter(self.offers.values())) if len(self.offers) == 1 else Offer())

    def mark(self, up: bool) -> None:
        if up != self.up:
            log.warning("The upstream %s is %s", self.url, "up" if up else "down")
        self.up = up

    async def send(
        self, path: str, body: bytes | None, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        """A path that starts with a slash is beside `/v1`, and any other within it."""
        return await self._session.request(
            "GET" if body is None else "POST",
            self._root + path if path.startswith("/") else f"{self.url}/{path}",
            data=body,
            headers=self._headers,
            timeout=timeout,
            allow_redirects=False,
        )

    async def ask(
        self, path: str, body: Any, into: type[T], timeout: aiohttp.ClientTimeout = _PROBE
    ) -> T | None:
        """None if the server does not know the question."""
        data = None if body is None else msgspec.json.encode(body)
        async with await self.send(path, data, timeout) as reply:
            if reply.status >= 500 and reply.status != 501:
                reply.raise_for_status()
            with suppress(ValueError):
                return msgspec.json.decode(await reply.read(), type=into) if reply.ok else None
        return None

    async def check(self) -> None:
        try:
            listing = await self.ask("models", None, _Listing)
        except BROKEN:
            return self.mark(False)
        listed = listing.data or [] if listing else []
        offers = {model.id: _offer(model) for model in listed}
        with suppress(*BROKEN):
            if any(":" in model.id and model.owned_by not in BY_OWNER for model in listed):
                offers = await self._as_ollama(list(offers)) or offers
            self.offers = offers
        return self.mark(True)

    async def _as_ollama(self, names: list[str]) -> dict[str, Offer] | None:
        """Ollama settles a model's context only when it loads it."""
        if (running := await self.ask("/api/ps", None, _Running)) is None:
            return None
        offers = await asyncio.gather(*map(self._shown, names))
        found = dict(zip(names, offers, strict=True))
        for model in running.models:
            if model.name in found and model.context_length:
                found[model.name].context = model.context_length
        return found

    async def _shown(self, name: str) -> Offer:
        if name in self.offers:
            return self.offers[name]
        shown = await self.ask("/api/show", {"model": name}, _Shown) or _Shown()
        context = re.search(r"^num_ctx\s+(\d+)", shown.parameters, re.M)
        return Offer(int(context[1]) if context else None, OLLAMA, shown.capabilities)


def _offer(model: _Listed) -> Offer:
    context = model.max_model_len or model.context_length or (model.meta or _Meta()).n_ctx
    sees = "image" in (model.architecture or _Architecture()).input_modalities
    return Offer(context, BY_OWNER.get(model.owned_by or "", UNKNOWN), ["vision"] * sees)
