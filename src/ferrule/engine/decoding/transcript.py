"""What the parts of a reply share."""

from typing import Protocol

from ferrule.core.events import Arguments, FinishReason, Output, Reasoning, Text
from ferrule.engine.decoding.drafts import Draft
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
        if self.events and isinstance(last := self.events[-1], kind):
            last.text += text
        elif text:
            self.events.append(kind(text))


class Part(Protocol):
    """A stretch of a reply, with its own rule for what may come next."""

    def choose(self, logits: Logits, sampler: Sampler) -> int: ...

    def take(self, token: int) -> "Part":
        """Returns the part that the next token belongs to."""

    def forced(self) -> list[int]:
        """Tokens that need no sampling."""

    def draft(self) -> Draft | None:
        """A guess at the next tokens. None if it knows no better than that text repeats."""

    def flush(self) -> None:
        """The limit is reached: say what was held back."""
