"""The replicas that a worker knows, and the choice among those of one model."""

import asyncio
import hashlib
import os
from collections.abc import Iterable

import aiohttp

from ferrule.config import ModelConfig
from ferrule.upstream.replica import Replica

_CHECK_SECONDS = 3
_IDLE_SECONDS = 4
"""Below the 5 s after which vLLM and SGLang close an idle connection."""


class Pool:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._replicas: dict[tuple[str, str], Replica] = {}

    async def serve(self, models: Iterable[ModelConfig]) -> None:
        """Know these models' replicas and no others. Those that stay keep their state."""
        known = self._replicas
        addresses = (address for model in models for address in _addresses(model))
        self._replicas = {a: known.get(a) or Replica(self._session, *a) for a in addresses}
        await self._check()

    def of(self, model: ModelConfig) -> list[Replica]:
        return [self._replicas[address] for address in _addresses(model)]

    async def keep_checked(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self._check()

    async def close(self) -> None:
        await self._session.close()

    async def _check(self) -> None:
        await asyncio.gather(*(replica.check() for replica in self._replicas.values()))


def _addresses(model: ModelConfig) -> list[tuple[str, str]]:
    return [(url, os.environ.get(model.api_key_env or "", "").strip()) for url in model.replicas]


def ranked(replicas: list[Replica], prefix: bytes) -> list[Replica]:
    """The order in which to try them: a prefix keeps to one replica until that is much busier."""
    if len(replicas) == 1:
        return replicas
    least = min((replica.load for replica in replicas if replica.up), default=0)
    fair = least + 1 + least // 4

    def rank(replica: Replica) -> tuple[bool, int, bytes]:
        liking = hashlib.blake2s(prefix + replica.url.encode()).digest()
        return not replica.up, max(replica.load, fair), liking

    return sorted(replicas, key=rank)
