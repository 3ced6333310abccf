"""From neutral events to a Messages reply."""

from typing import Any

from msgspec import Raw

from ferrule.core.errors import ApiError
from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Reasoning,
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

    def body(self, reply: Reply) -> bytes:
        return encode(self._message(reply.blocks, reply.finish.usage) | _ending(reply.finish))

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
            case Started():
                return _event("message_start", message=self._message([], Usage()))
            case Finish():
                return self._finish(event)
        return b""

    def keep_alive(self) -> bytes:
        return _event("ping")

    def failure(self, error: ApiError) -> bytes:
        return _event("error", error=error.body())

    def _message(self, blocks: list[Block], usage: Usage) -> dict[str, Any]:
        return {
            "id": self._id,
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": [_block(block) for block in blocks],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(usage),
        }

    def _enter(self, kind: str, **fields: Any) -> bytes:
        if self._open == kind:
            return b""
        closing = self._close()
        self._open, self._index = kind, self._index + 1
        block = {"type": kind, **fields}
        return closing + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, kind: str, **fields: str) -> bytes:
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
        totals = _event("message_delta", delta=_ending(finish), usage=_usage(finish.usage))
        return closing + totals + _event("message_stop")


def _event(kind: str, **fields: Any) -> bytes:
    return frame({"type": kind, **fields}, kind)


def _block(block: Block) -> dict[str, Any]:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, Reasoning):
        return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}
    return {"type": "tool_use", **_call_fields(block)}


def _call_fields(call: Call) -> dict[str, Any]:
    return {"id": f"toolu_{call.id}", "name": call.name, "input": Raw(call.arguments or "{}")}


def _ending(finish: Finish) -> dict[str, Any]:
    matched = finish.stop_sequence if finish.reason == "stop" else None
    reason = "stop_sequence" if matched else _STOP_REASONS[finish.reason]
    return {"stop_reason": reason, "stop_sequence": matched}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "input_tokens": usage.input - usage.cached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
