"""An embedded model, as an HTTP worker sees it."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from ferrule.core.backend import Job, Violation
from ferrule.core.events import Event
from ferrule.core.request import Sampling
from ferrule.engine.link import Link
from ferrule.engine.prompt.builder import PromptBuilder
from ferrule.engine.protocol import ModelSpec, Task
from ferrule.engine.vocabulary import Vocabulary

_LLAMA_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, top_k=40)
_RETRY_TEMPERATURE = 0.7


class EmbeddedBackend:
    def __init__(self, spec: ModelSpec, link: Link) -> None:
        self.context = spec.context
        self.reasons = False
        self.spec = spec
        self.link = link
        vocabulary = Vocabulary(spec.path)
        self.sampling = _own_sampling(vocabulary).over(_LLAMA_DEFAULTS)
        self._builder = PromptBuilder(vocabulary, spec.context)

    async def prepare(self, job: Job) -> "EmbeddedPrompt":
        return EmbeddedPrompt(self, job, await asyncio.to_thread(self._builder.build, job.request))

    async def ready(self) -> bool:
        return (await self.link.inspect(self.spec)).state in ("ready", "unloaded")


@dataclass
class EmbeddedPrompt:
    backend: EmbeddedBackend
    job: Job
    prompt: list[int]

    @property
    def tokens(self) -> int:
        return len(self.prompt)

    def generate(self, limit: int, violation: Violation | None) -> AsyncGenerator[Event, None]:
        job, backend = self.job, self.backend
        sampling = job.request.sampling.over(backend.sampling)
        if violation:
            sampling.temperature, sampling.seed = _RETRY_TEMPERATURE, None
        task = Task(
            account=job.account,
            prompt=self.prompt,
            limit=limit,
            sampling=sampling,
            stop=job.request.stop,
            answer=job.answer,
        )
        return backend.link.generate(backend.spec, task)


def _own_sampling(vocabulary: Vocabulary) -> Sampling:
    temperature, top_p, top_k = (
        vocabulary.metadata(f"general.sampling.{key}") for key in ("temp", "top_p", "top_k")
    )
    return Sampling(
        temperature=float(temperature) if temperature else None,
        top_p=float(top_p) if top_p else None,
        top_k=int(top_k) if top_k else None,
    )
