"""A model that another server runs."""

import hmac
from functools import lru_cache, partial

from ferrule.config import ModelConfig
from ferrule.core.backend import Job, Status
from ferrule.upstream.prompt import UpstreamPrompt
from ferrule.upstream.remote import Remote
from ferrule.upstream.replica import Replica


class UpstreamBackend:
    def __init__(self, id: str, config: ModelConfig, replicas: list[Replica], secret: str) -> None:
        self._remote = Remote(config.upstream_model or id, config, replicas)
        self._salt = lru_cache(1024)(partial(_salt, secret.encode()))
        self.reasons = bool(config.reasoning)
        self.sees = bool(config.vision)

    @property
    def context(self) -> int | None:
        return self._remote.context

    async def prepare(self, job: Job) -> UpstreamPrompt:
        return UpstreamPrompt(self._remote, job, self._salt(job.account))

    async def status(self) -> Status:
        replicas = self._remote.replicas
        ups = {replica.url: replica.up for replica in replicas}
        running = sum(replica.load for replica in replicas)
        return Status("ready" if any(ups.values()) else "unreachable", running, 0, ups)


def _salt(secret: bytes, account: int) -> str:
    return hmac.digest(secret, b"%d" % account, "sha256").hex()
