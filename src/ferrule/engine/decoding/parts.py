"""The stretches of a reply, each with its own rule for what may come next."""

import codecs
from typing import Protocol

from llguidance import LLMatcher

from ferrule.core.errors import ApiError
from ferrule.core.events import FinishReason, Output, Text
from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.scanner import Scan
from ferrule.engine.runtime import Logits
from ferrule.engine.vocabulary import Vocabulary


class Transcript:
    """What the parts have said since the last step, and whether that is all."""

    def __init__(self) -> None:
        self.events: list[Output] = []
        self.reason: FinishReason | None = None
        self.stop_sequence: str | None = None

    def say(self, text: str) -> None:
        if text:
            self.events.append(Text(text))


class Part(Protocol):
    def choose(self, logits: Logits, sampler: Sampler) -> int: ...

    def take(self, token: int) -> None: ...

    def forced(self) -> list[int]:
        """Tokens that need no sampling."""

    def flush(self) -> None:
        """The limit is reached: say what was held back."""


def utf8() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")


class Prose:
    """Free text, up to an ending token or a stop string."""

    def __init__(self, transcript: Transcript, vocabulary: Vocabulary, stop: list[str]) -> None:
        self._transcript = transcript
        self._vocabulary = vocabulary
        self._stop = stop
        self._decoder = utf8()
        self._held = ""

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        sampler.penalise(logits)
        return sampler.pick(logits)

    def take(self, token: int) -> None:
        transcript, vocabulary = self._transcript, self._vocabulary
        if token in vocabulary.endings:
            transcript.reason = "stop"
            return self.flush()
        if token in vocabulary.hidden:
            return None
        text = self._held + self._decoder.decode(vocabulary.pieces[token])
        if found := [(text.index(stop), len(stop), stop) for stop in self._stop if stop in text]:
            end, _, transcript.stop_sequence = min(found)
            transcript.reason = "stop"
        else:
            end = min((_possible_start(text, stop) for stop in self._stop), default=len(text))
        self._held = text[end:]
        return transcript.say(text[:end])

    def forced(self) -> list[int]:
        return []

    def flush(self) -> None:
        self._transcript.say(self._held)


def _possible_start(text: str, stop: str) -> int:
    """Where the longest tail of the text that could grow into `stop` begins."""
    at = text.find(stop[0], max(0, len(text) - len(stop)))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return at if at >= 0 else len(text)


class Json:
    """One JSON value, by a grammar."""

    def __init__(self, transcript: Transcript, grammars: Grammars, matcher: LLMatcher) -> None:
        self._transcript = transcript
        self._grammars = grammars
        self._matcher = matcher
        self._decoder = utf8()
        self._scan = Scan()

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        # Endings are masked until the grammar accepts, or "stop" could mean half an object.
        allowed = self._grammars.mask(self._matcher)
        self._check()
        vocabulary = self._grammars.vocabulary
        while (token := sampler.pick(logits, allowed)) not in vocabulary.endings:
            if (excess := self._scan.fed(vocabulary.pieces[token]).excess) is None:
                break
            allowed &= self._grammars.starting_with(excess.characters) == excess.wanted
            allowed[token] = False
            if not allowed.any():
                break  # The schema itself asks for more than the bound.
        return token

    def take(self, token: int) -> None:
        vocabulary = self._grammars.vocabulary
        self._matcher.consume_token(token)
        self._check()
        if token not in vocabulary.endings:
            self._scan = self._scan.fed(vocabulary.pieces[token])
            self._transcript.say(self._decoder.decode(vocabulary.pieces[token]))
        if self._matcher.is_stopped():
            self._transcript.reason = "stop"

    def forced(self) -> list[int]:
        return self._matcher.compute_ff_tokens()

    def flush(self) -> None:
        pass

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0][:200]
            raise ApiError(502, f"The schema's grammar failed while decoding: {reason}")
