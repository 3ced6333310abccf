"""The one stream of events that every backend yields and every dialect encodes."""

from operator import add
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

FinishReason = Literal["stop", "tool_calls", "length"]
SearchFailure = Literal[
    "unavailable", "too_many_requests", "max_uses_exceeded", "query_too_long", "invalid_tool_input"
]


class Usage(Struct, frozen=True, array_like=True):
    """`input` includes `cached`, and `output` includes `reasoning`."""

    input: int = 0
    cached: int = 0
    output: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))


class Source(Struct):
    url: str
    title: str
    text: str


class _Event(Struct, tag=True, array_like=True):
    pass


class Started(_Event):
    """The request is accepted: what fails from here on is no longer a refusal."""


class Progress(_Event):
    """All the work done so far. It precedes the output that it counts."""

    usage: Usage


class Text(_Event):
    text: str


class Reasoning(_Event):
    text: str


class CallStart(_Event):
    id: str
    """32 hex digits. A dialect adds its own prefix."""
    name: str


class Arguments(_Event):
    """More of the open call's JSON. Calls never overlap."""

    text: str


class CallEnd(_Event):
    """The open call is whole. One that the limit cuts has no such event."""


class Searching(_Event):
    id: str
    query: str


class Searched(_Event):
    """How the search that came just before turned out."""

    id: str
    query: str
    sources: list[Source]
    failure: SearchFailure | None = None


class Cited(_Event):
    """A source for some characters of the last run of text. Only `Finish` follows these."""

    source: Source
    start: int
    end: int


class Finish(_Event):
    reason: FinishReason
    usage: Usage
    stop_sequence: str | None = None


Output = Text | Reasoning | CallStart | Arguments | CallEnd
Event = Started | Progress | Output | Searching | Searched | Cited | Finish
