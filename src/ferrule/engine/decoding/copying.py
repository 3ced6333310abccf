"""Guessing a JSON answer's values, which are mostly copied from the prompt in its own order."""

import re
from typing import NamedTuple

from ferrule.engine.decoding.drafts import Guess

_LEAD, _NEAR, _LONGEST = 4, 200, 120
_LEAD_MARKS = re.compile(rb"(?:\w{1,3}|\W)\W$")
_PHRASE = re.compile(rb'(?:(?![.;]\s|[.;]?<\||["\\\n]).)*')
_NUMBER = re.compile(rb"(?:\.?\d)*")


class Trail(NamedTuple):
    """Where the last value stood in the prompt, and what stood just before it."""

    prompt: bytes
    folded: bytes
    """The prompt in small letters: a value often starts with a capital that it had not there."""
    end: int = -1
    lead: bytes = b""

    def after(self, scalar: bytes) -> "Trail":
        value = scalar.strip(b'"')
        if not value or (at := self._find(value)[0]) < 0:
            return self
        lead = _LEAD_MARKS.search(self.prompt, max(0, at - _LEAD), at)
        return self._replace(end=at + len(value), lead=lead[0].lower() if lead else b"")

    def rest(self, begun: bytes, is_number: bool) -> Guess | None:
        """The rest of the value in hand. None if the prompt gives no hint of it."""
        at, how = self._find(begun)
        found = (_NUMBER if is_number else _PHRASE).match(
            self.prompt, end := at + len(begun), end + _LONGEST
        )
        if at < 0 or not found or not (begun or found[0]):
            return None
        return Guess(found[0], f"{'number' if is_number else 'phrase'} {how} {min(len(begun), 1)}")

    def _find(self, begun: bytes) -> tuple[int, str]:
        prompt, end, lead, begun = self.folded, self.end, self.lead, begun.lower()
        if lead and (at := prompt.find(lead + begun, end, end + _NEAR + len(begun))) >= 0:
            return at + len(lead), "led"
        if not begun:
            return -1, ""
        if end >= 0 and (at := prompt.find(b" " + begun, end, end + _NEAR + len(begun))) >= 0:
            return at + 1, "next"
        if (at := prompt.rfind(b" " + begun)) >= 0:
            return at + 1, "word"
        return prompt.rfind(begun), "anywhere"
