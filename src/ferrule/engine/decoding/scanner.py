"""Where a JSON text stands after each byte. The grammar has already ruled it well formed."""

import enum
import json
from dataclasses import dataclass
from typing import NamedTuple

from ferrule.engine.decoding.guard import BLANKS, Excess, Guard

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OBJECT, _ARRAY = b'"\\,:{['
_ATOM_ENDS = b",]}" + BLANKS


class Place(enum.Enum):
    VALUE = enum.auto()
    KEY = enum.auto()
    COLON = enum.auto()
    AFTER_VALUE = enum.auto()
    IN_KEY = enum.auto()
    IN_STRING = enum.auto()
    IN_ATOM = enum.auto()
    END = enum.auto()


class Gap(NamedTuple):
    """A place for blanks: after an opening mark, a comma or a colon, or before a closing mark."""

    marks: bytes
    depth: int


class Frame(NamedTuple):
    """An open object or array."""

    parent: "Frame | None"
    is_object: bool
    start: int
    path: tuple[str | None, ...]
    keys: tuple[str, ...] = ()
    invented: int = 0
    items: tuple[bytes, ...] = ()

    @property
    def closer(self) -> bytes:
        return b"}" if self.is_object else b"]"

    @property
    def member_path(self) -> tuple[str | None, ...]:
        return (*self.path, self.keys[-1] if self.is_object else None)


@dataclass(slots=True)
class Scan:
    """Never changed once made, so a token can be tried and thrown away."""

    guard: Guard
    text: bytes = b""
    place: Place = Place.VALUE
    frame: Frame | None = None
    start: int = 0
    """Where the key, scalar or gap in hand began."""
    escaped: bool = False
    scalar: bytes = b""
    """The latest that was closed."""
    excess: Excess | None = None
    """Set when the last piece broke a bound."""
    repeat: tuple[int, int] | None = None
    """Where an item stands that the last piece closed, and that `uniqueItems` forbids."""

    gaps: tuple[tuple[Gap, bytes], ...] = ()
    """Those that the last piece ended, with their blanks."""
    closed: bool = False
    """Whether the last piece closed a scalar."""

    def fed(self, piece: bytes) -> "Scan":
        state = self.place, self.frame, self.start, self.escaped, self.scalar
        scan = Scan(self.guard, self.text + piece, *state)
        for at in range(len(self.text), len(scan.text)):
            scan._read(at, scan.text[at])
        scan.excess = scan.excess or scan._overlong()
        return scan

    def gap_before(self, closer: bytes) -> Gap:
        """The gap in hand, if that closing mark is to end it, or else anything."""
        frame, mark = self.frame, self.text[self.start - 1 : self.start]
        within = b"{" if mark == b"," and frame and frame.is_object else b""
        return Gap(closer or within + mark, len(frame.path) + 1 if frame else 0)

    def _read(self, at: int, byte: int) -> None:
        if self.place in (Place.IN_STRING, Place.IN_KEY):
            if byte == _QUOTE and not self.escaped:
                (self._close_key if self.place is Place.IN_KEY else self._close_value)(
                    self.start, at + 1
                )
            self.escaped = byte == _BACKSLASH and not self.escaped
            return
        if self.place is Place.IN_ATOM:
            if byte not in _ATOM_ENDS:
                return
            self._close_value(self.start, at)
        if byte not in BLANKS and self.place is not Place.END:
            self._mark(at, byte)

    def _mark(self, at: int, byte: int) -> None:
        frame, guard = self.frame, self.guard
        closer = self.text[at : at + 1] if byte in b"}]" else b""
        if frame and (self.place in (Place.KEY, Place.VALUE)) != bool(closer):
            self.gaps += ((self.gap_before(closer), self.text[self.start : at]),)
        self.start = at + 1
        if byte in (_OBJECT, _ARRAY):
            self.frame = Frame(frame, byte == _OBJECT, at, frame.member_path if frame else ())
            self.place = Place.KEY if byte == _OBJECT else Place.VALUE
            self.excess = self.excess or guard.another_level(len(self.frame.path) + 1)
        elif frame and closer:
            self.frame = frame.parent
            self._close_value(frame.start, at + 1)
        elif frame and byte == _COMMA:
            self.place = Place.KEY if frame.is_object else Place.VALUE
            self.excess = self.excess or self._one_too_many(frame)
        elif byte == _COLON:
            self.place = Place.VALUE
        elif byte == _QUOTE:
            self.start = at
            self.place = Place.IN_KEY if self.place is Place.KEY else Place.IN_STRING
        else:
            self.start, self.place = at, Place.IN_ATOM

    def _one_too_many(self, frame: Frame) -> Excess | None:
        guard = self.guard
        if frame.is_object:
            return guard.another_property(frame.invented) or guard.another_member(self.scalar)
        return guard.another_item(frame.items) or guard.another_member(self.scalar)

    def _close_key(self, start: int, end: int) -> None:
        frame = self.frame
        assert frame
        key = json.loads(self.text[start:end], strict=False)
        if key in frame.keys:
            self.excess = Excess(b'"')
        invented = frame.invented + self.guard.invents(key)
        self.frame = frame._replace(keys=(*frame.keys, key), invented=invented)
        self.place, self.start = Place.COLON, end

    def _close_value(self, start: int, end: int) -> None:
        if self.place in (Place.IN_STRING, Place.IN_ATOM):
            self.scalar, self.closed = self.text[start:end], True
        if (frame := self.frame) and not frame.is_object:
            item = self.text[start:end]
            if frame.path in self.guard.shape.unique and item in frame.items:
                self.repeat = start, end
            self.frame = frame._replace(items=(*frame.items, item))
        self.place, self.start = Place.AFTER_VALUE if frame else Place.END, end

    def _overlong(self) -> Excess | None:
        if self.place in (Place.IN_STRING, Place.IN_KEY):
            return self.guard.in_string(self.text[self.start + 1 :])
        if self.place is Place.IN_ATOM:
            return self.guard.in_number(self.text[self.start :])
        depth = len(self.frame.path) + 1 if self.frame else 0
        if self.place is Place.END:
            return None
        return self.guard.in_gap(self.text[self.start :], depth)
