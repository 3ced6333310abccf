"""From neutral events to a Messages reply."""

from typing import Any

from msgspec import Raw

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
from ferrule.core.reply import Block, Reply
from ferrule.core.request import Call, Request
from ferrule.dialects.wire import encode, frame

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_SIGNATURE = "unsigned"
"""Nothing checks it, but clients drop thinking that has none from their history."""


class MessagesExchange:
    def __init__(self, request: Request, id: str) -> None:
        self.request = request
        self._id = f"msg_{id}"
        self._index = -1
        self._open: str | None = None
        self._searches = 0

    def body(self, reply: Reply) -> bytes:
        self._searches = sum(isinstance(b, Searched) and not b.failure for b in reply.blocks)
        content = [written for block in reply.blocks for written in _blocks(block)]
        if reply.citations:
            content[-1]["citations"] = list(map(_citation, reply.citations))
        return encode(self._message(content, reply.finish.usage) | _ending(reply.finish))

    def frames(self, event: Event) -> bytes:
        match event:
            case Text():
                return self._enter("text", text="") + self._delta("text_delta", text=event.text)
            case Reasoning():
                start = self._enter("thinking", thinking="", signature="")
                return start + self._delta("thinking_delta", thinking=event.text)
            case CallStart():
                return self._enter("tool_use", **_call_fields(Call(event.id, event.name, "")))
            case Arguments():
                return self._delta("input_json_delta", partial_json=event.text)
            case CallEnd():
                return self._close()
            case Searching():
                query = encode({"query": event.query}).decode()
                announced: dict[str, Any] = _search_call(event) | {"input": {}}
                start = self._enter(**announced)
                return start + self._delta("input_json_delta", partial_json=query) + self._close()
            case Searched():
                self._searches += not event.failure
                return self._enter(**_search_result(event)) + self._close()
            case Cited():
                return self._delta("citations_delta", citation=_citation(event))
            case Started():
                return _event("message_start", message=self._message([], Usage()))
            case Finish():
                return self._finish(event)
        return b""

    def keep_alive(self) -> bytes:
        return _event("ping")

    def failure(self, error: ApiError) -> bytes:
        return _event("error", error=error.body())

    def _message(self, content: list[dict[str, Any]], usage: Usage) -> dict[str, Any]:
        return {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self._usage(usage),
        }

    def _usage(self, usage: Usage) -> dict[str, Any]:
        counts: dict[str, Any] = {
            "input_tokens": usage.input - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        }
        uses = {"web_search_requests": self._searches, "web_fetch_requests": 0}
        return counts | {"server_tool_use": uses} if self.request.search else counts

    def _enter(self, type: str, **fields: Any) -> bytes:
        if self._open == type:
            return b""
        closing = self._close()
        self._open, self._index = type, self._index + 1
        block = {"type": type, **fields}
        return closing + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, kind: str, **fields: Any) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": kind, **fields})

    def _close(self) -> bytes:
        kind, self._open = self._open, None
        if kind is None:
            return b""
        seal = self._delta("signature_delta", signature=_SIGNATURE) if kind == "thinking" else b""
        return seal + _event("content_block_stop", index=self._index)

    def _finish(self, finish: Finish) -> bytes:
        # A call that is still open was cut short, and clients run a call once its block stops.
        closing = b"" if self._open == "tool_use" else self._close()
        totals = _event("message_delta", delta=_ending(finish), usage=self._usage(finish.usage))
        return closing + totals + _event("message_stop")


def _event(kind: str, **fields: Any) -> bytes:
    return frame({"type": kind, **fields}, kind)


def _blocks(block: Block) -> list[dict[str, Any]]:
    if isinstance(block, Text):
        return [{"type": "text", "text": block.text}]
    if isinstance(block, Reasoning):
        return [{"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}]
    if isinstance(block, Searched):
        return [_search_call(block), _search_result(block)]
    return [{"type": "tool_use", **_call_fields(block)}]


def _search_call(search: Searching | Searched) -> dict[str, Any]:
    call = {"id": f"srvtoolu_{search.id}", "name": "web_search", "input": {"query": search.query}}
    return {"type": "server_tool_use", **call}


def _search_result(search: Searched) -> dict[str, Any]:
    error = {"type": "web_search_tool_result_error", "error_code": search.failure}
    results = [
        {"type": "web_search_result", "url": s.url, "title": s.title, "encrypted_content": ""}
        for s in search.sources
    ]
    outcome = {
        "tool_use_id": f"srvtoolu_{search.id}",
        "content": error if search.failure else results,
    }
    return {"type": "web_search_tool_result", **outcome}


def _citation(cited: Cited) -> dict[str, Any]:
    source = {"url": cited.source.url, "title": cited.source.title, "encrypted_index": ""}
    return {"type": "web_search_result_location", **source, "cited_text": cited.source.text[:150]}


def _call_fields(call: Call) -> dict[str, Any]:
    return {"id": f"toolu_{call.id}", "name": call.name, "input": Raw(call.arguments or "{}")}


def _ending(finish: Finish) -> dict[str, Any]:
    matched = finish.stop_sequence if finish.reason == "stop" else None
    reason = "stop_sequence" if matched else _STOP_REASONS[finish.reason]
    return {"stop_reason": reason, "stop_sequence": matched}
