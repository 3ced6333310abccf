"""One reply as it grows, token by token."""

from array import array
from typing import Self

from ferrule.core.events import Event, Finish, Progress, Usage
from ferrule.engine.decoding.calls import Reader, reply_grammar
from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.decoding.prose import Prose, ProseOrCalls
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.structure import Structure
from ferrule.engine.decoding.thinking import Thinking
from ferrule.engine.decoding.transcript import Part, Transcript
from ferrule.engine.protocol import Task
from ferrule.engine.runtime import Logits


class Generation:
    def __init__(self, task: Task, transcript: Transcript, part: Part) -> None:
        self.tokens = array("i", task.prompt)
        self._task = task
        self._transcript = transcript
        self._part = part
        self._sampler = Sampler(task.sampling)
        self._cached: int | None = None

    @classmethod
    async def prepare(cls, task: Task, grammars: Grammars) -> Self:
        transcript = Transcript()
        part = await _answer(task, grammars, transcript)
        if task.thought:
            part = Thinking(transcript, grammars.vocabulary, task.thought, part)
        return cls(task, transcript, part)

    @property
    def finished(self) -> bool:
        return self._transcript.reason is not None

    def begin(self, cached: int) -> list[Event]:
        """Work starts. After a preemption it starts again, and that counts for nothing."""
        if self._cached is None:
            self._cached = cached
        return [Progress(self._usage)]

    def advance(self, logits: Logits) -> list[Event]:
        """Sample one token, and add all that the grammar then forces."""
        tokens = [self._part.choose(logits, self._sampler)]
        while tokens and not self.finished:
            self._append(tokens.pop(0))
            if count := self._transcript.taken_back:
                self._transcript.taken_back = 0
                del self.tokens[-count:]
                break
            tokens = tokens or ([] if self.finished else self._part.forced())
        transcript, usage = self._transcript, self._usage
        events: list[Event] = [Progress(usage), *transcript.events]
        transcript.events.clear()
        if transcript.reason:
            events.append(Finish(transcript.reason, usage, transcript.stop_sequence))
        return events

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        self._sampler.note(token)
        self._part = self._part.take(token)
        if (
            not (self.finished or self._transcript.taken_back)
            and self._usage.output >= self._task.limit
        ):
            self._part.flush()
            self._transcript.reason = "length"

    @property
    def _usage(self) -> Usage:
        prompt = len(self._task.prompt)
        return Usage(
            prompt, self._cached or 0, len(self.tokens) - prompt, self._transcript.reasoning_tokens
        )


async def _answer(task: Task, grammars: Grammars, transcript: Transcript) -> Part:
    vocabulary = grammars.vocabulary
    if not task.answer and not task.tools:
        return Prose(transcript, vocabulary, task.stop)
    matcher = await grammars.matcher(reply_grammar(task, vocabulary))
    structure = Structure(transcript, grammars, matcher, Reader(task, vocabulary))
    if task.rewind:
        structure.resume(task.rewind)
    if task.tools and not task.tools.required and not task.answer:
        return ProseOrCalls(transcript, vocabulary, task.stop, task.tools.syntax, structure)
    return structure
