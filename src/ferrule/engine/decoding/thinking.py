"""Reasoning, within its budget, before the answer."""

from ferrule.core.events import Reasoning
from ferrule.core.watch import Watch
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.transcript import Part, Transcript
from ferrule.engine.protocol import Thought
from ferrule.engine.runtime import Logits
from ferrule.engine.vocabulary import Vocabulary


class Thinking:
    def __init__(
        self, transcript: Transcript, vocabulary: Vocabulary, thought: Thought, answer: Part
    ) -> None:
        self._transcript = transcript
        self._vocabulary = vocabulary
        self._budget = thought.budget
        self._answer = answer
        syntax = thought.syntax
        self._opener = None if thought.is_open else vocabulary.special[syntax.opener]
        self._closer = vocabulary.special.get(syntax.closer)
        self._watch = Watch([] if self._closer else [syntax.closer])
        self._gap = vocabulary.encode_plain(syntax.gap)
        closer = [self._closer] if self._closer else vocabulary.encode_plain(syntax.closer)
        self._whole_ending = closer + self._gap
        self._ending: list[int] = []
        self._blank: str | None = None

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        if self._opener is not None:
            thinks = int(logits.argmax()) == self._opener
            return self._opener if thinks else self._answer.choose(logits, sampler)
        sampler.penalise(logits)
        token = sampler.pick(logits)
        # A reply that ended here would have no answer.
        if token in self._vocabulary.endings or token == self._closer or not self._budget:
            self._close()
            return self._ending[0]
        return token

    def take(self, token: int) -> Part:
        if self._opener not in (None, token):
            return self._answer.take(token)
        self._transcript.reasoning_tokens += 1
        if self._ending:
            del self._ending[0]
            return self if self._ending else self._answer
        if self._opener is None and token not in self._vocabulary.hidden:
            text, closed = self._watch.feed(self._vocabulary.pieces[token])
            self._say(text)
            if closed:
                self._watch.held, self._ending = "", list(self._gap)
                return self if self._ending else self._answer
        self._opener = None
        if self._transcript.reasoning_tokens + len(self._whole_ending) >= self._budget:
            self._close()
        return self

    def forced(self) -> list[int]:
        return list(self._ending)

    def draft(self) -> None:
        return None

    def flush(self) -> None:
        self._say(self._watch.held)
        self._watch.held = ""

    def _close(self) -> None:
        self.flush()
        self._ending = list(self._whole_ending)

    def _say(self, text: str) -> None:
        """The blanks around the reasoning are no part of it."""
        text = text.lstrip() if self._blank is None else self._blank + text
        if text:
            self._transcript.say(Reasoning, body := text.rstrip())
            self._blank = text[len(body) :]
