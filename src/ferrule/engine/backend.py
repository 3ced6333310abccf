"""An embedded model, as an HTTP worker sees it."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from cachetools import LRUCache

from ferrule.core.backend import Job, Prompt, Status, Violation
from ferrule.core.events import Event
from ferrule.core.request import Sampling
from ferrule.engine.link import Link
from ferrule.engine.profiles import BARE
from ferrule.engine.prompt.builder import Built, PromptBuilder
from ferrule.engine.prompt.pictures import pictures_in
from ferrule.engine.protocol import ModelSpec, Outline, Task, Thought, Tools
from ferrule.engine.rewind import rewind
from ferrule.engine.vocabulary import Vocabulary

_LLAMA_DEFAULTS = Sampling(temperature=0.8, top_p=0.95, top_k=40)
_RETRY_TEMPERATURE = 0.7
_ANSWER_ROOM = 512


class EmbeddedBackend:
    def __init__(self, spec: ModelSpec, link: Link) -> None:
        self.context = spec.context
        self.spec = spec
        self.link = link
        vocabulary = Vocabulary(spec.path)
        self.sampling = _own_sampling(vocabulary).over(_LLAMA_DEFAULTS)
        self._builder = PromptBuilder(vocabulary, spec.context)
        self.thinking = self._builder.thinking
        self.may_open = self.thinking is not None and self.thinking.opener in vocabulary.special
        self.reasons = self.thinking is not None
        self.sees = spec.projector is not None
        self._outlines: LRUCache[tuple[int, int], Outline] = LRUCache(256)

    async def prepare(self, job: Job) -> "EmbeddedPrompt":
        messages, pictures = job.request.messages, []
        if any(message.attachments for message in messages):
            pictures = await asyncio.to_thread(pictures_in, messages)
        shown = [(picture, await self._outline(picture.size)) for picture in pictures]
        built = await asyncio.to_thread(self._builder.build, job, shown)
        return EmbeddedPrompt(self, job, built, [picture.data for picture in pictures])

    async def _outline(self, size: tuple[int, int]) -> Outline:
        """Only the engine has the projector, which knows how a picture is cut up."""
        if (outline := self._outlines.get(size)) is None:
            outline = self._outlines[size] = await self.link.outline(self.spec, size)
        return outline

    async def status(self) -> Status:
        return await self.link.inspect(self.spec)


@dataclass
class EmbeddedPrompt(Prompt):
    backend: EmbeddedBackend
    job: Job
    built: Built
    pictures: list[bytes]

    @property
    def tokens(self) -> int:
        return len(self.built.tokens)

    def generate(self, limit: int, violation: Violation | None) -> AsyncGenerator[Event, None]:
        job, backend = self.job, self.backend
        sampling = job.request.sampling.over(backend.sampling)
        alone = violation and (violation.tool is None or self.built.calls == BARE)
        back = rewind(violation) if violation and alone else None
        if violation and not back:
            sampling.temperature, sampling.seed = _RETRY_TEMPERATURE, None
        task = Task(
            account=job.account,
            prompt=self.built.tokens,
            limit=limit,
            sampling=sampling,
            stop=job.request.stop,
            answer=None if job.request.tool_choice == "required" else job.answer,
            tools=self._tools(),
            rewind=back,
            thought=self._thought(limit),
            pictures=self.pictures,
            tiles=self.built.tiles,
        )
        return backend.link.generate(backend.spec, task)

    def _tools(self) -> Tools | None:
        request, shapes = self.job.request, self.job.arguments
        parallel = request.parallel_calls and not request.forced_tool
        required = request.tool_choice == "required"
        return Tools(self.built.calls, shapes, required, parallel) if shapes else None

    def _thought(self, limit: int) -> Thought | None:
        syntax, wanted = self.backend.thinking, self.job.request.budget
        if syntax is None or not (self.built.thinking_is_open or self.backend.may_open):
            return None
        room = max(limit // 4, min(limit // 2, _ANSWER_ROOM))
        return Thought(syntax, min(wanted, limit - room), self.built.thinking_is_open)


def _own_sampling(vocabulary: Vocabulary) -> Sampling:
    temperature, top_p, top_k = (
        vocabulary.metadata(f"general.sampling.{key}") for key in ("temp", "top_p", "top_k")
    )
    return Sampling(
        temperature=float(temperature) if temperature else None,
        top_p=float(top_p) if top_p else None,
        top_k=int(top_k) if top_k else None,
    )
