"""Bounds that keep a model from spending its limit on JSON that the schema would allow."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ferrule.core.backend import Shape

BLANKS = b" \t\r\n"
DIGITS = b"0123456789"

# With blanks left open, a model that the schema makes go on would first spend tokens on them.
_MORE, _DEEPER = b"," + BLANKS, b"{[" + BLANKS
_LONGEST_NUMBER = 40
_LARGEST_EXPONENT = 299
_LONGEST_RUN = 100
_LOOP_IN_STRING = 100
_LOOP_IN_ARRAY = 400
_COUNTING = 600
_LONGEST_PERIOD = 1000
_INVENTED_BESIDE_DECLARED = 3
_INVENTED_ALONE = 32
_LAPSES = 2
_DEEP = 16
_DEEPEST = 120
_NUMERAL = re.compile(rb"\d+")
_WORD = re.compile(rb"[A-Za-z]{2,}")


class Excess(NamedTuple):
    """The way out of a broken bound: tokens that start with one of these, or with none of them."""

    characters: bytes
    wanted: bool = False
    lapse: bool = False
    """Whether it shows that the model has lost its way."""


TOO_BLANK = Excess(BLANKS)
_CLOSE_STRING = Excess(b'"', wanted=True, lapse=True)


@dataclass
class Guard:
    """What stands in the prompt is being copied, not invented, and is never held back."""

    shape: Shape
    prompt: bytes
    lapses: int = 0

    def __post_init__(self) -> None:
        self._words = self.prompt.lower()

    def another_level(self, depth: int) -> Excess | None:
        invented = depth > _DEEP and depth > self.prompt.count(b"{") + self.prompt.count(b"[")
        return Excess(_DEEPER, lapse=True) if invented or depth > _DEEPEST else None

    def in_gap(self, blanks: bytes, depth: int) -> Excess | None:
        wide = len(blanks) > 4 * min(depth, 12) + 4
        return TOO_BLANK if wide or blanks.count(b"\n") > 2 else None

    def in_number(self, text: bytes) -> Excess | None:
        # Most parsers read a larger exponent as infinity.
        exponent = text.lower().partition(b"e")[2].lstrip(b"+")
        huge = exponent.isdigit() and int(exponent) > _LARGEST_EXPONENT
        long = len(text) > _LONGEST_NUMBER and text not in self.prompt
        return Excess(DIGITS, lapse=True) if huge or long else None

    def in_string(self, text: bytes) -> Excess | None:
        if len(text) <= _LONGEST_RUN:
            return None
        run = max((text[len(text.rstrip(kind)) :] for kind in (BLANKS, DIGITS)), key=len)
        run = run if len(run) >= _LONGEST_RUN else _loop(text, _LOOP_IN_STRING)
        loops = run and not self._has(run)
        return _CLOSE_STRING if loops or self._counts_on(text, text[-40:]) else None

    def another_item(self, items: tuple[bytes, ...]) -> Excess | None:
        size, tail = 0, []
        for item in reversed(items):
            tail.append(item)
            if (size := size + len(item)) > 3 * _LONGEST_PERIOD:
                break
        run = _loop(text := b", ".join([*reversed(tail), b""]), _LOOP_IN_ARRAY)
        asked = run and self.prompt.count(items[-1].strip(b'"')) >= items.count(items[-1]) + 1
        counts = items[-1].startswith(b'"') and self._counts_on(text, items[-1][1:-1])
        return Excess(_MORE, lapse=True) if counts or (run and not asked) else None

    def _counts_on(self, text: bytes, last: bytes) -> bool:
        """The same words with other numbers, more often than any count that was asked for."""
        if len(text) < _COUNTING or not (words := _WORD.findall(tail := text[-_COUNTING:])):
            return False
        form, numbers = _NUMERAL.subn(b"0", tail)
        if not numbers or not _loop(form, len(form) - 2) or self._has(last):
            return False
        return min(map(text.count, set(words[1:-1])), default=0) > self._largest_number

    def _has(self, text: bytes) -> bool:
        return text.rstrip(b"\\").replace(b"\\n", b"\n") in self.prompt

    @cached_property
    def _largest_number(self) -> int:
        return max((int(digits[:9]) for digits in _NUMERAL.findall(self.prompt)), default=0)

    def another_member(self, last: bytes) -> Excess | None:
        """A model that has lost its way adds nothing optional after a value that it made up."""
        lost = self.lapses >= _LAPSES and last.strip(b'"').lower() not in self._words
        return Excess(_MORE) if lost else None

    def invents(self, key: str) -> bool:
        words = key.lower().encode(errors="replace")
        known = words in self._words or words.replace(b"_", b" ") in self._words
        return key not in self.shape.keys and not known

    def another_property(self, invented: int) -> Excess | None:
        most = _INVENTED_BESIDE_DECLARED if self.shape.keys else _INVENTED_ALONE
        return Excess(_MORE, lapse=not self.shape.keys) if invented >= most else None


def _loop(text: bytes, least: int) -> bytes:
    """The tail of the text, if it is one stretch at least thrice and `least` long."""
    probe = text[-48:]
    period = len(text) - len(probe) - text.rfind(probe, max(0, len(text) - _LONGEST_PERIOD), -1)
    length = max(least, 3 * period)
    if length > len(text) or text[-length + period :] != text[-length:-period]:
        return b""
    while length < len(text) and text[-length - 1] == text[-length - 1 + period]:
        length += 1
    return text[-length:]
