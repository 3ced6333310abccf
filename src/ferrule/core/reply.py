"""An unstreamed reply: the same events, folded."""

from collections.abc import Iterable

from msgspec import Struct

from ferrule.core.events import Event, Finish, Text


class Reply(Struct):
    text: str
    finish: Finish


def fold(events: Iterable[Event]) -> Reply:
    *body, finish = events
    assert isinstance(finish, Finish)
    return Reply("".join(event.text for event in body if isinstance(event, Text)), finish)
