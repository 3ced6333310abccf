"""One reply as it grows, token by token."""

from array import array
from collections.abc import Sequence
from typing import Self

from ferrule.core.events import Event, Finish, Progress, Usage
from ferrule.engine.decoding.calls import Reader, reply_grammar
from ferrule.engine.decoding.drafts import LONGEST, NO_DRAFT, Draft, Echo, Habits
from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.decoding.prose import Prose, ProseOrCalls
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.structure import Structure
from ferrule.engine.decoding.thinking import Thinking
from ferrule.engine.decoding.transcript import Part, Transcript
from ferrule.engine.protocol import Task
from ferrule.engine.runtime import Logits


class Generation:
    def __init__(
        self, task: Task, transcript: Transcript, part: Part, echo: Echo, habits: Habits
    ) -> None:
        self.task = task
        self.tokens = array("i", task.prompt)
        self._transcript = transcript
        self._part = part
        self._echo = echo
        self._habits = habits
        self._sampler = Sampler(task.sampling)
        self._cached: int | None = None
        self._draft: Draft | None = None

    @classmethod
    async def prepare(cls, task: Task, grammars: Grammars, habits: Habits) -> Self:
        transcript, vocabulary = Transcript(), grammars.vocabulary
        prompt = b"".join([vocabulary.pieces[token] for token in task.prompt if token >= 0])
        part: Part = Prose(transcript, vocabulary, task.stop)
        if task.answer or task.tools:
            matcher = await grammars.matcher(reply_grammar(task, vocabulary))
            part = structure = Structure(
                transcript, grammars, habits, matcher, Reader(task, prompt)
            )
            if task.rewind:
                structure.resume(task.rewind)
            if task.tools and not task.tools.required and not task.answer:
                part = ProseOrCalls(transcript, vocabulary, task.stop, task.tools.syntax, structure)
        if task.thought:
            part = Thinking(transcript, vocabulary, task.thought, part)
        return cls(task, transcript, part, Echo(prompt, vocabulary, habits), habits)

    @property
    def finished(self) -> bool:
        return self._transcript.reason is not None

    def begin(self, cached: int) -> list[Event]:
        """Work starts. After a preemption it starts again, and that counts for nothing."""
        if self._cached is None:
            self._cached = cached
        return [Progress(self._usage)]

    def draft(self) -> Draft:
        if self._draft is None:
            room = self.task.limit - self._written - 1
            self._draft = (self._part.draft() or self._echo.draft()).part(0, room)
        return self._draft

    def advance(self, rows: list[Logits], drafted: int) -> tuple[list[Event], int]:
        """Go on for as long as the draft that the model has read comes true.

        Returns the events, and how many of the tokens that the model has read still stand.
        """
        start, draft = len(self.tokens), self._draft or NO_DRAFT
        logits = dict(zip(draft.choices(drafted), rows, strict=True))
        held, on_course = 0, True
        while on_course and held in logits and not self.finished:
            guessed = held < len(draft.tokens)
            self._extend(self._part.choose(logits[held], self._sampler))
            before, held = held, _common(self.tokens[start:], draft.tokens)
            if guessed:
                self._habits.note(draft.kinds[before], held > before)
            on_course = before < held == len(self.tokens) - start
        # A good part of a draft that has held so far is as good as a new one.
        lasts = on_course and len(draft.tokens) - held >= LONGEST // 2
        self._draft = draft.part(held) if lasts else None
        return self._events(), min(start + min(held, drafted), len(self.tokens) - 1)

    def _extend(self, token: int) -> None:
        """Add a token, and all that the grammar then forces."""
        tokens = [token]
        while tokens and not self.finished:
            self._append(tokens.pop(0))
            if count := self._transcript.taken_back:
                self._transcript.taken_back = 0
                del self.tokens[-count:]
                break
            tokens = tokens or ([] if self.finished else self._part.forced())

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        self._sampler.note(token)
        self._echo.note(token)
        self._part = self._part.take(token)
        if not (self.finished or self._transcript.taken_back) and self._written >= self.task.limit:
            self._part.flush()
            self._transcript.reason = "length"

    def _events(self) -> list[Event]:
        transcript, usage = self._transcript, self._usage
        events: list[Event] = [Progress(usage), *transcript.events]
        transcript.events.clear()
        if transcript.reason:
            events.append(Finish(transcript.reason, usage, transcript.stop_sequence))
        return events

    @property
    def _written(self) -> int:
        return len(self.tokens) - len(self.task.prompt)

    @property
    def _usage(self) -> Usage:
        reasoning = self._transcript.reasoning_tokens
        return Usage(len(self.task.prompt), self._cached or 0, self._written, reasoning)


def _common(written: Sequence[int], drafted: list[int]) -> int:
    pairs = enumerate(zip(written, drafted, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(written), len(drafted)))
