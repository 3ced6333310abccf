"""Help for a model that has not seen the schema, where its grammar leaves a needless choice."""

import string

from llguidance import LLMatcher

from ferrule.engine.decoding.declared import due_keys
from ferrule.engine.decoding.grammars import Grammars, admits
from ferrule.engine.decoding.guard import BLANKS
from ferrule.engine.decoding.scanner import Place, Scan

_TELLING = 3


class Prompter:
    def __init__(self, grammars: Grammars, matcher: LLMatcher) -> None:
        self._vocabulary = grammars.vocabulary
        self._tokenize = grammars.tokenizer.greedy_tokenize
        self._matcher = matcher

    def instead(self, before: Scan, token: int, after: Scan) -> list[int]:
        """The tokens to choose among, if this one would lead astray."""
        piece = self._vocabulary.pieces[token]
        if before.place in (Place.KEY, Place.IN_KEY):
            return self._first_tokens(_declared_rests(before, piece))
        if before.place is Place.AFTER_VALUE and b"\n" in before.text[before.start :]:
            # Having gone to a new line, the model means to close.
            closings = [_closer(before) + mark for mark in (b"", b",")]
            return self._first_tokens(closings if piece.lstrip(BLANKS).startswith(b",") else [])
        if after.place is Place.AFTER_VALUE and not self._may_close(token, after):
            # Blanks before the comma would teach the model a layout that it has never seen.
            return self._first_tokens([piece.rstrip(BLANKS) + b","])
        return []

    def _may_close(self, token: int, after: Scan) -> bool:
        return self._matcher.validate_tokens([token, *self._tokenize(_closer(after).decode())]) > 1

    def ways_to_end(self) -> bytes:
        """The marks soon after which a string may end, as an address needs its `@`."""
        texts = (mark + rest for mark in string.punctuation for rest in ('"', 'a"'))
        return bytes(ord(text[0]) for text in texts if admits(self._matcher, self._tokenize(text)))

    def _first_tokens(self, texts: list[bytes]) -> list[int]:
        whole = (text.decode() for text in texts if is_whole(text))
        return [self._vocabulary.encode_plain(text)[0] for text in whole]


def _closer(scan: Scan) -> bytes:
    assert scan.frame
    return scan.frame.closer


def _declared_rests(scan: Scan, piece: bytes) -> list[bytes]:
    """An undeclared key rules out all the declared ones, so it waits for them.

    One that the prompt has in quotes is asked for, and does not wait.
    """
    begun = scan.text[scan.start :] if scan.place is Place.IN_KEY else b""
    text = (begun + piece).lstrip(BLANKS)
    keys, invites = due_keys(scan)
    if invites or not text.startswith(b'"'):
        return []
    declared = any(key.startswith(text) or text.startswith(key) for key in keys)
    if declared or _is_quoted(text, scan.guard.prompt):
        return []
    return [key[len(begun) :] + b":" for key in keys if key.startswith(begun)]


def _is_quoted(text: bytes, prompt: bytes) -> bool:
    """A letter or two would match the start of any quotation."""
    name = text[1:].partition(b'"')[0]
    return b'"%b%b' % (name, b'"' * (len(name) < _TELLING)) in prompt


def is_whole(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text
