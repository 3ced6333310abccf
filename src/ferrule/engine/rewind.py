"""Finding, in a rejected answer, the value to choose again."""

import json
import re

from ferrule.core.backend import Violation
from ferrule.engine.protocol import Rewind

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,:]*")


def rewind(violation: Violation) -> Rewind | None:
    text = violation.text
    try:
        start, end = _span(text, violation.path)
    except (ValueError, IndexError):
        return None
    # The blanks before a value often share a token with its first character.
    return Rewind(text[:start].rstrip().encode(), text[:end].encode())


def _span(text: str, path: list[str | int]) -> tuple[int, int]:
    at = _skip(text, 0)
    for step in path:
        in_object, at, index = text[at] == "{", _skip(text, at + 1), 0
        while True:
            key: object = index
            if in_object:
                key, at = _DECODER.raw_decode(text, at)
                at = _skip(text, at)
            if str(key) == str(step):
                break
            at, index = _skip(text, _DECODER.raw_decode(text, at)[1]), index + 1
    return at, _DECODER.raw_decode(text, at)[1]


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at
