"""What the parts of a reply share."""

import codecs
from typing import Protocol

from ferrule.core.events import Arguments, FinishReason, Output, Reasoning, Text
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.runtime import Logits


class Transcript:
    """What has been said since the last step, and whether that is all."""

    def __init__(self) -> None:
        self.events: list[Output] = []
        self.reason: FinishReason | None = None
        self.stop_sequence: str | None = None
        self.reasoning_tokens = 0
        self.taken_back = 0
        """How many of the latest tokens a part has just withdrawn."""

    def say(self, kind: type[Text | Reasoning | Arguments], text: str) -> None:
        if text:
            self.events.append(kind(text))


class Part(Protocol):
    """A stretch of a reply, with its own rule for what may come next."""

    def choose(self, logits: Logits, sampler: Sampler) -> int: ...

    def take(self, token: int) -> "Part":
        """Returns the part that the next token belongs to."""

    def forced(self) -> list[int]:
        """Tokens that need no sampling."""

    def flush(self) -> None:
        """The limit is reached: say what was held back."""


def utf8() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")


class Watch:
    """Passes text on up to the first of some marks, holding back what may grow into one."""

    def __init__(self, marks: list[str]) -> None:
        self.marks = marks
        self.held = ""
        self._decoder = utf8()

    def feed(self, piece: bytes) -> tuple[str, str | None]:
        """The text that is now safe, and the mark if one has come. `held` then starts with it."""
        text, mark = self.held + self._decoder.decode(piece), None
        if found := [(text.index(m), len(m), m) for m in self.marks if m in text]:
            end, _, mark = min(found)
        else:
            end = min((possible_start(text, m) for m in self.marks), default=len(text))
        self.held = text[end:]
        return text[:end], mark


def possible_start(text: str, mark: str) -> int:
    """Where the longest tail of the text that could grow into `mark` begins."""
    at = text.find(mark[0], max(0, len(text) - len(mark)))
    while at >= 0 and not mark.startswith(text[at:]):
        at = text.find(mark[0], at + 1)
    return at if at >= 0 else len(text)
