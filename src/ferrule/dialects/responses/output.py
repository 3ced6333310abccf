"""The kinds of output item, each with the events that add, fill and end it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ferrule.core.events import CallStart, Cited, Searched
from ferrule.dialects.responses.ids import output_id
from ferrule.dialects.responses.tools import Origin, unwrap_input
from ferrule.dialects.wire import url_citation

Json = dict[str, Any]


class Draft(ABC):
    """An item that is being written. Its methods return events that are not numbered yet."""

    kind: ClassVar[str]

    def __init__(self, request_id: str, place: int) -> None:
        self._id = output_id(self.kind, request_id, place)
        self._place = place
        self._pieces: list[str] = []

    def item(self, status: str) -> Json:
        text = None if status == "in_progress" else "".join(self._pieces)
        return {"id": self._id, "type": self.kind, "status": status, **self._fields(text)}

    def begin(self) -> list[Json]:
        return [self._whole("added", "in_progress"), *self._opening()]

    def extend(self, text: str) -> list[Json]:
        self._pieces.append(text)
        return self._deltas(text)

    def end(self, status: str) -> list[Json]:
        return [*self._closing("".join(self._pieces)), self._whole("done", status)]

    def _whole(self, step: str, status: str) -> Json:
        name = f"response.output_item.{step}"
        return {"type": name, "output_index": self._place, "item": self.item(status)}

    def _event(self, name: str, /, **fields: Any) -> Json:
        about = {"item_id": self._id, "output_index": self._place}
        return {"type": f"response.{name}", **about, **fields}

    def _opening(self) -> list[Json]:
        return []

    @abstractmethod
    def _fields(self, text: str | None) -> Json:
        """`text` is None when the item is announced."""

    @abstractmethod
    def _deltas(self, text: str) -> list[Json]: ...

    @abstractmethod
    def _closing(self, text: str) -> list[Json]: ...


class MessageDraft(Draft):
    kind = "message"

    def __init__(self, request_id: str, place: int) -> None:
        super().__init__(request_id, place)
        self._notes: list[Json] = []

    def cite(self, cited: Cited) -> list[Json]:
        note, place = {"type": "url_citation", **url_citation(cited)}, len(self._notes)
        self._notes.append(note)
        fields = {"content_index": 0, "annotation_index": place, "annotation": note}
        return [self._event("output_text.annotation.added", **fields)]

    def _part(self, text: str) -> Json:
        return {"type": "output_text", "text": text, "annotations": [*self._notes], "logprobs": []}

    def _fields(self, text: str | None) -> Json:
        return {"role": "assistant", "content": [] if text is None else [self._part(text)]}

    def _opening(self) -> list[Json]:
        return [self._event("content_part.added", content_index=0, part=self._part(""))]

    def _deltas(self, text: str) -> list[Json]:
        return [self._event("output_text.delta", content_index=0, delta=text, logprobs=[])]

    def _closing(self, text: str) -> list[Json]:
        return [
            self._event("output_text.done", content_index=0, text=text, logprobs=[]),
            self._event("content_part.done", content_index=0, part=self._part(text)),
        ]


class ReasoningDraft(Draft):
    kind = "reasoning"

    def _fields(self, text: str | None) -> Json:
        return {"summary": [] if text is None else [_summary(text)]}

    def _opening(self) -> list[Json]:
        return [self._event("reasoning_summary_part.added", summary_index=0, part=_summary(""))]

    def _deltas(self, text: str) -> list[Json]:
        return [self._event("reasoning_summary_text.delta", summary_index=0, delta=text)]

    def _closing(self, text: str) -> list[Json]:
        return [
            self._event("reasoning_summary_text.done", summary_index=0, text=text),
            self._event("reasoning_summary_part.done", summary_index=0, part=_summary(text)),
        ]


class CallDraft(Draft):
    def __init__(self, request_id: str, place: int, start: CallStart, origin: Origin) -> None:
        super().__init__(request_id, place)
        self._call = {"call_id": f"call_{start.id}", "name": origin.name}
        if origin.namespace:
            self._call["namespace"] = origin.namespace


class FunctionDraft(CallDraft):
    kind = "function_call"

    def _fields(self, text: str | None) -> Json:
        return self._call | {"arguments": "" if text is None else text or "{}"}

    def _deltas(self, text: str) -> list[Json]:
        return [self._event("function_call_arguments.delta", delta=text)]

    def _closing(self, text: str) -> list[Json]:
        name = self._call["name"]
        done = self._event("function_call_arguments.done", name=name, arguments=text or "{}")
        return [done] if text else [*self._deltas("{}"), done]


class CustomDraft(CallDraft):
    """The input is a string within the model's JSON, so it goes out once that is whole."""

    kind = "custom_tool_call"

    def _fields(self, text: str | None) -> Json:
        return self._call | {"input": "" if text is None else unwrap_input(text)}

    def _deltas(self, text: str) -> list[Json]:
        return []

    def _closing(self, text: str) -> list[Json]:
        whole = unwrap_input(text)
        return [
            self._event("custom_tool_call_input.delta", delta=whole),
            self._event("custom_tool_call_input.done", input=whole),
        ]


class SearchDraft(Draft):
    kind = "web_search_call"

    def __init__(self, request_id: str, place: int, query: str) -> None:
        super().__init__(request_id, place)
        self._query = query
        self.outcome: Searched | None = None

    def _fields(self, text: str | None) -> Json:
        sources = (
            [{"type": "url", "url": s.url} for s in self.outcome.sources] if self.outcome else []
        )
        asked = {"query": self._query, "queries": [self._query]}
        return {"action": {"type": "search", **asked, "sources": sources}}

    def _opening(self) -> list[Json]:
        return [self._event(f"web_search_call.{step}") for step in ("in_progress", "searching")]

    def _deltas(self, text: str) -> list[Json]:
        return []

    def _closing(self, text: str) -> list[Json]:
        succeeded = self.outcome and not self.outcome.failure
        return [self._event("web_search_call.completed")] if succeeded else []


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}
