"""From neutral events to a response, streamed or whole."""

import itertools
import time
from collections.abc import Callable

from ferrule.core.errors import ApiError
from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Cited,
    Event,
    Finish,
    Reasoning,
    Searched,
    Searching,
    Started,
    Text,
    Usage,
)
from ferrule.core.reply import Reply
from ferrule.dialects.responses.decode import Turn
from ferrule.dialects.responses.envelope import settings, usage_of
from ferrule.dialects.responses.ids import response_id
from ferrule.dialects.responses.output import (
    CallDraft,
    CustomDraft,
    Draft,
    FunctionDraft,
    Json,
    MessageDraft,
    ReasoningDraft,
    SearchDraft,
)
from ferrule.dialects.wire import encode, frame


class ResponsesExchange:
    """Every event goes through `record` first, streamed or not. That builds the one response
    that is sent and stored, and lets it be stored before its last frame is written."""

    def __init__(self, turn: Turn, request_id: str) -> None:
        self.request = turn.request
        self.id = response_id(request_id)
        self.output: list[Json] = []
        self._turn = turn
        self._request_id = request_id
        self._created = int(time.time())
        self._draft: Draft | None = None
        self._unsent: list[Json] = []
        self._numbers = itertools.count()
        self._announced = False
        self.result = self._response("in_progress")

    def record(self, event: Event) -> None:
        match event:
            case Text():
                self._say(MessageDraft, event.text)
            case Reasoning():
                self._say(ReasoningDraft, event.text)
            case CallStart():
                self._call(event)
            case Arguments():
                assert self._draft
                self._unsent += self._draft.extend(event.text)
            case CallEnd():
                self._end("completed")
            case Searching():
                self._begin(SearchDraft, event.query)
            case Searched():
                assert isinstance(self._draft, SearchDraft)
                self._draft.outcome = event
                self._end("failed" if event.failure else "completed")
            case Cited():
                assert isinstance(self._draft, MessageDraft)
                self._unsent += self._draft.cite(event)
            case Finish():
                self._finish(event)

    def body(self, reply: Reply) -> bytes:
        return encode(self.result)

    def frames(self, event: Event) -> bytes:
        if isinstance(event, Finish):
            return self._flush(_lifecycle(self.result))
        return self._flush() if self._unsent or isinstance(event, Started) else b""

    def keep_alive(self) -> bytes:
        if not self._announced:
            return self._flush()
        return self._flush(_lifecycle(self._response("in_progress")))

    def failure(self, error: ApiError) -> bytes:
        said = {"code": error.code or "server_error", "message": error.message}
        return self._flush(
            {"type": "error", **said, "param": error.param, "error": error.body() | said},
            _lifecycle(self._response("failed") | {"error": said}),
        )

    def _say(self, kind: type[MessageDraft | ReasoningDraft], text: str) -> None:
        draft = self._draft if isinstance(self._draft, kind) else self._begin(kind)
        self._unsent += draft.extend(text)

    def _call(self, start: CallStart) -> None:
        origin = self._turn.toolbox.origin(start.name)
        self._begin(CustomDraft if origin.custom else FunctionDraft, start, origin)

    def _begin(self, kind: Callable[..., Draft], *details: object) -> Draft:
        self._end("completed")
        self._draft = kind(self._request_id, len(self.output), *details)
        self._unsent += self._draft.begin()
        return self._draft

    def _end(self, status: str) -> None:
        if self._draft:
            self._unsent += self._draft.end(status)
            self.output.append(self._draft.item(status))
            self._draft = None

    def _finish(self, finish: Finish) -> None:
        cut = finish.reason == "length"
        status = "incomplete" if cut else "completed"
        # Agents run a call as soon as its item is done, whatever its status.
        if not isinstance(self._draft, CallDraft):
            self._end(status)
        self.result = self._response(status) | {
            "completed_at": None if cut else int(time.time()),
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "usage": usage_of(finish.usage),
        }

    def _response(self, status: str) -> Json:
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created,
            "completed_at": None,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "output": list(self.output),
            "usage": usage_of(Usage()),
            **settings(self._turn),
        }

    def _flush(self, *last: Json) -> bytes:
        events, self._unsent = [*self._announcement(), *self._unsent, *last], []
        numbered = (event | {"sequence_number": next(self._numbers)} for event in events)
        return b"".join(frame(event, str(event["type"])) for event in numbered)

    def _announcement(self) -> list[Json]:
        if self._announced:
            return []
        self._announced = True
        empty: Json = self._response("in_progress") | {"output": []}
        return [{"type": "response.created", "response": empty}, _lifecycle(empty)]


def _lifecycle(response: Json) -> Json:
    return {"type": f"response.{response['status']}", "response": response}
