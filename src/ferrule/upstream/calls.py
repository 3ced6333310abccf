"""From an upstream's call deltas, which may clash or interleave, to calls one after another."""

from dataclasses import dataclass, field

import msgspec

from ferrule.core.events import Arguments, CallEnd, CallStart, Output
from ferrule.core.request import new_id
from ferrule.upstream.chunks import CallDelta, Function


@dataclass
class _Call:
    id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    said: int | None = None
    """How many pieces have gone out. None until the call has been started."""

    @property
    def whole(self) -> bool:
        try:
            return bool(msgspec.json.decode("".join(self.pieces), type=msgspec.Raw))
        except (ValueError, RecursionError):
            return False


class Calls:
    def __init__(self, most: int | None) -> None:
        """Calls beyond `most` are left out."""
        self._most = most
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._ended = 0

    def __bool__(self) -> bool:
        return bool(self._calls)

    @property
    def is_open(self) -> bool:
        return self._ended < len(self._calls)

    @property
    def unfinished(self) -> bool:
        return self.is_open and not self._calls[-1].whole

    def take(self, delta: CallDelta) -> str:
        """Returns the text that it added."""
        sent, call = delta.function or Function(), self._by_index.get(delta.index)
        if call is None or self._is_another(call, delta.id, sent):
            call = self._by_index[delta.index] = _Call(delta.id)
            if len(self._calls) != self._most:
                self._calls.append(call)
        call.name = call.name or sent.name or ""
        text = sent.arguments or ""
        text = text if isinstance(text, str) else msgspec.json.encode(text).decode()
        if text := text if call.pieces else text.lstrip():
            call.pieces.append(text)
        return (sent.name or "") + text

    def events(self, finished: bool = False, cut: bool = False) -> list[Output]:
        found: list[Output] = []
        while self.is_open and ((call := self._calls[self._ended]).name or finished):
            if call.said is None:
                found.append(CallStart(new_id(), call.name))
            if finished and not cut and not call.pieces:
                call.pieces.append("{}")
            if text := "".join(call.pieces[call.said or 0 :]):
                found.append(Arguments(text))
            call.said = len(call.pieces)
            followed = self._ended + 1 < len(self._calls)
            if not ((finished and not cut) or (followed and call.whole)):
                break
            found.append(CallEnd())
            self._ended += 1
        return found

    @staticmethod
    def _is_another(call: _Call, id: str | None, sent: Function) -> bool:
        """Some servers give every call index 0, and some repeat the id and name in every delta."""
        if not (sent.name and call.name):
            return False
        differs = sent.name != call.name or bool(id and call.id and id != call.id)
        return differs or (call.whole and sent.arguments is not None and sent.arguments != "")
