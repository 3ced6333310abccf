"""Free text, up to an ending token, a stop string or the start of a tool call."""

import numpy as np

from ferrule.core.events import Text
from ferrule.core.watch import Watch
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.structure import Structure
from ferrule.engine.decoding.transcript import Part, Transcript
from ferrule.engine.profiles import CallSyntax
from ferrule.engine.runtime import Logits
from ferrule.engine.vocabulary import Vocabulary


class Prose:
    def __init__(self, transcript: Transcript, vocabulary: Vocabulary, stop: list[str]) -> None:
        self._transcript = transcript
        self._vocabulary = vocabulary
        self._watch = Watch(list(stop))

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        sampler.penalise(logits)
        return sampler.pick(logits)

    def take(self, token: int) -> Part:
        if token in self._vocabulary.endings:
            self._transcript.reason = "stop"
            self.flush()
        elif token not in self._vocabulary.hidden:
            return self._read(*self._watch.feed(self._vocabulary.pieces[token]))
        return self

    def forced(self) -> list[int]:
        return []

    def draft(self) -> None:
        return None

    def flush(self) -> None:
        self._transcript.say(Text, self._watch.held)

    def _read(self, text: str, mark: str | None) -> Part:
        self._transcript.say(Text, text)
        if mark:
            self._transcript.reason, self._transcript.stop_sequence = "stop", mark
        return self


class ProseOrCalls(Prose):
    """The grammar takes over where the model writes the trigger."""

    def __init__(
        self,
        transcript: Transcript,
        vocabulary: Vocabulary,
        stop: list[str],
        syntax: CallSyntax,
        calls: Structure,
    ) -> None:
        super().__init__(transcript, vocabulary, stop)
        self._calls = calls
        self._trigger = syntax.trigger
        self._only_first = syntax.resembles_json
        self._token = vocabulary.special.get(syntax.trigger)
        if self._token is None:
            self._watch.marks.append(syntax.trigger)

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        token = super().choose(logits, sampler)
        while self._spoils_call(token):
            logits[token] = -np.inf
            token = sampler.pick(logits)
        return token

    def take(self, token: int) -> Part:
        if token != self._token:
            return super().take(token)
        self.flush()
        return self._calls.take(token)

    def _spoils_call(self, token: int) -> bool:
        """Whether the token ends the trigger and runs on in a way that no call does."""
        text = self._watch.held + self._vocabulary.text(token)
        if self._trigger not in self._watch.marks or (at := text.find(self._trigger)) < 0:
            return False
        return not self._calls.admits(self._vocabulary.encode_plain(text[at:]))

    def _read(self, text: str, mark: str | None) -> Part:
        if mark != self._trigger or self._token is not None:
            if self._only_first and text.strip():
                self._only_first = False
                self._watch.marks.remove(self._trigger)
            return super()._read(text, mark)
        self._transcript.say(Text, text)
        for token in self._vocabulary.encode_plain(self._watch.held):
            self._calls.take(token)
        return self._calls
