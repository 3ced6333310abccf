"""What is known of one upstream model, from the catalogue and from experience."""

from functools import lru_cache
from pathlib import Path

import aiohttp

from ferrule.config import ModelConfig
from ferrule.upstream.counting import RemoteCounter, Tokenizer
from ferrule.upstream.profiles import UNKNOWN, Profile
from ferrule.upstream.replica import Replica
from ferrule.upstream.shield import Shield

_CONNECT_SECONDS = 5

_tokenizer = lru_cache(32)(Tokenizer)


class Remote:
    def __init__(self, name: str, config: ModelConfig, replicas: list[Replica]) -> None:
        self.name = name
        self.config = config
        self.replicas = replicas
        self.tokenizer = _tokenizer(Path(config.tokenizer)) if config.tokenizer else None
        self.shield = Shield(self.tokenizer.special if self.tokenizer else ())
        self.counter = RemoteCounter()
        self.timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_SECONDS, sock_read=config.timeout_seconds
        )
        self.preamble = 64
        """The tokens that its template may add to any prompt. Raised if it is seen to add more."""
        self.takes_later_system = True

    @property
    def context(self) -> int | None:
        sizes = (replica.offer(self.name).context for replica in self.replicas)
        return self.config.context or min(filter(None, sizes), default=None)

    @property
    def profile(self) -> Profile:
        return next((r.offer(self.name).profile for r in self.replicas if r.offers), UNKNOWN)
