"""Where a JSON text stands after each byte. The grammar has already ruled it well formed."""

import enum
from dataclasses import dataclass, replace
from typing import NamedTuple

BLANKS = b" \t\r\n"
DIGITS = b"0123456789"

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OBJECT, _ARRAY = b'"\\,:{['
_ATOM_ENDS = b",]}" + BLANKS
_DEEPEST = 120
_LONGEST_NUMBER = 40
_LONGEST_RUN_IN_STRING = 160
_LARGEST_EXPONENT = 299


class Place(enum.Enum):
    VALUE = enum.auto()
    KEY = enum.auto()
    COLON = enum.auto()
    AFTER_VALUE = enum.auto()
    IN_KEY = enum.auto()
    IN_STRING = enum.auto()
    IN_ATOM = enum.auto()
    END = enum.auto()


class Excess(NamedTuple):
    """The way out of a broken bound: tokens that start with one of these, or with none of them."""

    characters: bytes
    wanted: bool = False


class Frame(NamedTuple):
    """An open object or array."""

    parent: "Frame | None"
    is_object: bool
    depth: int
    keys: tuple[bytes, ...] = ()


@dataclass(slots=True)
class Scan:
    """Never changed once made, so a token can be tried and thrown away."""

    text: bytes = b""
    place: Place = Place.VALUE
    frame: Frame | None = None
    start: int = 0
    """Where the key, scalar or gap in hand began."""
    escaped: bool = False
    excess: Excess | None = None
    """Set when the last piece broke a bound."""

    def fed(self, piece: bytes) -> "Scan":
        scan = replace(self, text=self.text + piece, excess=None)
        for at in range(len(self.text), len(scan.text)):
            scan._read(at, scan.text[at])
        if scan.excess is None:
            scan.excess = scan._overlong()
        return scan

    def _read(self, at: int, byte: int) -> None:
        if self.place in (Place.IN_STRING, Place.IN_KEY):
            if byte == _QUOTE and not self.escaped:
                self._close_string(at + 1)
            self.escaped = byte == _BACKSLASH and not self.escaped
            return
        if self.place is Place.IN_ATOM:
            if byte not in _ATOM_ENDS:
                return
            self._close_value(at)
        if byte not in BLANKS and self.place is not Place.END:
            self._mark(at, byte)

    def _mark(self, at: int, byte: int) -> None:
        frame = self.frame
        self.start = at + 1
        if byte in (_OBJECT, _ARRAY):
            self.frame = Frame(frame, byte == _OBJECT, frame.depth + 1 if frame else 1)
            self.place = Place.KEY if byte == _OBJECT else Place.VALUE
            if self.frame.depth > _DEEPEST:
                self.excess = Excess(b"{[")
        elif frame and byte in b"}]":
            self.frame = frame.parent
            self._close_value(at + 1)
        elif frame and byte in (_COMMA, _COLON):
            self.place = Place.KEY if byte == _COMMA and frame.is_object else Place.VALUE
        elif byte == _QUOTE:
            self.start = at
            self.place = Place.IN_KEY if self.place is Place.KEY else Place.IN_STRING
        else:
            self.start, self.place = at, Place.IN_ATOM

    def _close_string(self, end: int) -> None:
        if self.place is Place.IN_STRING:
            return self._close_value(end)
        assert self.frame
        key = self.text[self.start : end]
        if key in self.frame.keys:
            self.excess = Excess(b'"')
        self.frame = self.frame._replace(keys=(*self.frame.keys, key))
        self.place, self.start = Place.COLON, end
        return None

    def _close_value(self, end: int) -> None:
        self.place, self.start = Place.AFTER_VALUE if self.frame else Place.END, end

    def _overlong(self) -> Excess | None:
        length = len(self.text) - self.start
        if self.place in (Place.IN_STRING, Place.IN_KEY):
            tail = self.text[-_LONGEST_RUN_IN_STRING:]
            run = length > _LONGEST_RUN_IN_STRING and (tail.isspace() or tail.isdigit())
            return Excess(b'"', wanted=True) if run else None
        if self.place is Place.IN_ATOM:
            # Most parsers read a larger exponent as infinity.
            exponent = self.text[self.start :].lower().partition(b"e")[2].lstrip(b"+")
            huge = exponent.isdigit() and int(exponent) > _LARGEST_EXPONENT
            return Excess(DIGITS) if huge or length > _LONGEST_NUMBER else None
        indent = 4 * (self.frame.depth if self.frame else 0)
        return Excess(BLANKS) if self.place is not Place.END and length > indent + 4 else None
