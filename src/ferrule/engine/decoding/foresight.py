"""Guessing how JSON goes on: from its grammar, the model's own layout and the prompt."""

from collections.abc import Iterator

from llguidance import LLMatcher

from ferrule.engine.decoding.calls import Cursor, Reader
from ferrule.engine.decoding.copying import Trail
from ferrule.engine.decoding.declared import due_keys
from ferrule.engine.decoding.drafts import LONGEST, Draft, Guess, Habits, tokenized
from ferrule.engine.decoding.grammars import Grammars, admits
from ferrule.engine.decoding.prompter import is_whole
from ferrule.engine.decoding.scanner import Gap, Place, Scan

_PRIOR = 0.85
_BYTES = 3 * LONGEST
_DEEPEST = 8
_SPECIAL = b"\xff"
_OPENING = Gap(b"{", 1)


class Foresight:
    def __init__(
        self, grammars: Grammars, habits: Habits, matcher: LLMatcher, reader: Reader
    ) -> None:
        self._grammars = grammars
        self._habits = habits
        self._matcher = matcher
        self._reader = reader
        self._trail = Trail(reader.prompt, reader.prompt.lower())
        self._gaps: dict[Gap, bytes] = {}
        self._style = b""
        """The reply's first gap, which tells one layout from another. At first it is a guess."""

    def note(self, scan: Scan) -> None:
        """Learn from a token that was written."""
        for gap, blanks in scan.gaps:
            self._gaps[gap] = blanks
            if gap == _OPENING:
                self._style = self._habits.gaps[b"", gap] = self._habits.gaps[blanks[:1], gap] = (
                    blanks
                )
            elif gap.depth <= _DEEPEST:
                self._habits.gaps[self._style, gap] = blanks
        if scan.closed:
            self._trail = self._trail.after(scan.scalar)

    def draft(self, cursor: Cursor) -> Draft:
        tokens, kinds = tokenized(self._guesses(cursor), self._grammars.vocabulary)
        matcher, forced, count = self._matcher, list[int](), 0
        for token in tokens:
            forced = forced or (matcher.compute_ff_tokens() if count else [])
            if (forced and forced[0] != token) or not self._consume([token]):
                break
            kinds[count] = None if forced else kinds[count]
            forced, count = forced[1:], count + 1
        self._undo(count)
        chances = [self._habits.odds(kind, _PRIOR) if kind else 1.0 for kind in kinds[:count]]
        return Draft(tokens[:count], kinds[:count], chances)

    def _guesses(self, cursor: Cursor) -> list[Guess]:
        """Walks the real matcher ahead, since a copy would not keep what its lexer learns."""
        guesses: list[Guess] = []
        trail, size, consumed = self._trail, 0, 0
        while size < _BYTES and not self._matcher.is_stopped():
            for guess in self._options(cursor, trail):
                tokens = self._grammars.tokenizer.greedy_tokenize(
                    guess.text.decode(errors="ignore")
                )
                if self._consume(tokens):
                    break
            else:
                break
            guesses.append(guess)
            size, consumed = size + len(guess.text), consumed + len(tokens)
            if not is_whole(guess.text):
                break
            cursor, _ = self._reader.read(cursor, guess.text)
            trail = trail.after(cursor.scan.scalar) if cursor.scan and cursor.scan.closed else trail
        self._undo(consumed)
        return guesses

    def _consume(self, tokens: list[int]) -> bool:
        allowed = bool(tokens) and admits(self._matcher, tokens)
        return allowed and self._matcher.consume_tokens(tokens)

    def _undo(self, count: int) -> None:
        if count:
            self._matcher.rollback(count)

    def _options(self, cursor: Cursor, trail: Trail) -> Iterator[Guess]:
        """The likeliest first. The first that the grammar allows is taken."""
        if forced := self._matcher.compute_ff_bytes():
            yield Guess(forced.partition(_SPECIAL)[0], "forced")
        elif cursor.scan is None:
            yield from (Guess(mark, "start") for mark in (b"{", b"["))
        elif not cursor.blocks:
            yield from self._in_json(cursor.scan, trail)

    def _in_json(self, scan: Scan, trail: Trail) -> Iterator[Guess]:
        begun = scan.text[scan.start :]
        match scan.place:
            case Place.VALUE:
                if gap := self._gap(scan.gap_before(b""), begun):
                    yield Guess(gap, "gap")
                if number := trail.rest(b"", is_number=True):
                    yield from [number] * (not self._allows(b'"'))
                yield from (Guess(mark, f"open {mark!r}") for mark in (b'"', b"{", b"["))
            case Place.KEY:
                yield Guess(self._gap(scan.gap_before(b""), begun) + b'"', "key")
            case Place.IN_KEY:
                keys = [key for key in due_keys(scan)[0] if key.startswith(begun)]
                yield from (Guess(key[len(begun) :], f"name {len(keys) > 1}") for key in keys)
            case Place.COLON:
                yield Guess(b":", "colon")
            case Place.IN_STRING:
                if rest := trail.rest(begun[1:], is_number=False):
                    yield rest if rest.text else Guess(b'"', "close")
                if len(begun) > 1:
                    yield Guess(b'"', "close blindly")
            case Place.IN_ATOM:
                if (rest := trail.rest(begun, is_number=True)) and rest.text:
                    yield rest
                yield from self._after_value(scan, b"", "number")
            case Place.AFTER_VALUE:
                yield from self._after_value(scan, begun, "value")

    def _after_value(self, scan: Scan, begun: bytes, kind: str) -> Iterator[Guess]:
        if frame := scan.frame:
            closer = frame.closer
            closing = self._gap(scan.gap_before(closer), begun) + closer
            comma = Guess(b",", f"{kind} , {self._allows(closer) and closer!r}")
            options = [comma, Guess(closing, f"{kind} {closer!r}")]
            goes_on = not begun and (not frame.is_object or due_keys(scan)[0])
            yield from options if goes_on else reversed(options)

    def _allows(self, text: bytes) -> bool:
        return bool(
            self._matcher.validate_tokens(self._grammars.tokenizer.greedy_tokenize(text.decode()))
        )

    def _gap(self, gap: Gap, begun: bytes) -> bytes:
        """The blanks still to come: as this reply has had them, else as the model's last did."""
        if gap == _OPENING and gap not in self._gaps:
            self._style = self._habits.gaps.get((begun[:1], gap), begun)
        indent = self._style
        blanks = (
            indent if gap == _OPENING else self._gaps.get(gap, self._habits.gaps.get((indent, gap)))
        )
        if blanks is None:
            depth = gap.depth - (gap.marks in (b"}", b"]"))
            lined = b"\n" in indent and gap.marks != b":"
            blanks = (
                b"\n" + indent.strip(b"\n") * depth if lined else b" " * (gap.marks[-1:] in b",:")
            )
        return blanks[len(begun) :] if blanks.startswith(begun) else b""
