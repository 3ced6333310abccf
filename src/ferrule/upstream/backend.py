"""A model that another server runs."""

import hmac

from ferrule.config import ModelConfig
from ferrule.core.backend import Job, Status
from ferrule.upstream.prompt import UpstreamPrompt
from ferrule.upstream.remote import Remote
from ferrule.upstream.replica import Replica


class UpstreamBackend:
    def __init__(self, id: str, config: ModelConfig, replicas: list[Replica], secret: str) -> None:
        self._remote = Remote(config.upstream_model or id, config, replicas)
        self._secret = secret.encode()
        self.reasons = bool(config.reasoning)
        self.sees = bool(config.vision)

    @property
    def context(self) -> int | None:
        return self._remote.context

    async def prepare(self, job: Job) -> UpstreamPrompt:
        salt = hmac.digest(self._secret, b"%d" % job.account, "sha256").hex()
        return UpstreamPrompt(self._remote, job, salt)

    async def status(self) -> Status:
        replicas = self._remote.replicas
        ups = {replica.url: replica.up for replica in replicas}
        running = sum(replica.load for replica in replicas)
        return Status("ready" if any(ups.values()) else "unreachable", running, 0, ups)
