"""An unstreamed reply: the same events, folded."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Cited,
    Event,
    Finish,
    Output,
    Reasoning,
    Searched,
    Text,
)
from ferrule.core.request import Call

Block = Text | Reasoning | Call | Searched


class Reply(Struct):
    blocks: list[Block]
    finish: Finish
    citations: list[Cited]
    """Of the last block."""

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Reasoning))

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if isinstance(block, Call)]


def fold(events: Iterable[Event]) -> Reply:
    """Runs of one kind become one block. A call that was cut short is left out."""
    *body, finish = events
    assert isinstance(finish, Finish)
    blocks: list[Block] = []
    call = Call("", "", "")
    said = (event for event in body if isinstance(event, Output | Searched))
    for _, run in groupby(said, type):
        first, *rest = run
        if isinstance(first, Searched):
            blocks += [first, *(event for event in rest if isinstance(event, Searched))]
        elif isinstance(first, CallStart):
            call = Call(first.id, first.name, "")
        elif isinstance(first, CallEnd):
            blocks.append(call)
        else:
            text = first.text + "".join(e.text for e in rest if isinstance(e, type(first)))
            if isinstance(first, Arguments):
                call.arguments = text
            else:
                blocks.append(type(first)(text))
    return Reply(blocks, finish, [event for event in body if isinstance(event, Cited)])
