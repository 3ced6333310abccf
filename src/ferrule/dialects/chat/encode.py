"""From neutral events to a Chat Completions reply."""

import time
from typing import Any

from ferrule.core.errors import ApiError
from ferrule.core.events import Arguments, CallStart, Event, Finish, Reasoning, Started, Text, Usage
from ferrule.core.reply import Reply
from ferrule.core.request import Request
from ferrule.dialects.wire import encode, frame


class ChatExchange:
    def __init__(self, request: Request, id: str) -> None:
        self.request = request
        self._id = f"chatcmpl-{id}"
        self._created = int(time.time())
        self._call = -1

    def body(self, reply: Reply) -> bytes:
        calls = [_call(call.id, call.name, call.arguments) for call in reply.calls]
        message: dict[str, Any] = {
            "role": "assistant",
            "content": reply.text or (None if calls else ""),
            "reasoning_content": reply.reasoning or None,
            "refusal": None,
        }
        message |= {"tool_calls": calls} if calls else {}
        return encode(self._envelope("chat.completion", "message", message, reply.finish))

    def frames(self, event: Event) -> bytes:
        match event:
            case Text():
                return self._chunk({"content": event.text})
            case Reasoning():
                return self._chunk({"reasoning_content": event.text})
            case CallStart():
                self._call += 1
                return self._call_chunk(_call(event.id, event.name, ""))
            case Arguments():
                return self._call_chunk({"function": {"arguments": event.text}})
            case Started():
                return self._chunk({"role": "assistant", "content": ""})
            case Finish():
                return self._chunk({}, event) + b"data: [DONE]\n\n"
        return b""

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def failure(self, error: ApiError) -> bytes:
        return frame({"error": error.body()})

    def _call_chunk(self, delta: dict[str, Any]) -> bytes:
        return self._chunk({"tool_calls": [{"index": self._call, **delta}]})

    def _chunk(self, delta: dict[str, Any], finish: Finish | None = None) -> bytes:
        return frame(self._envelope("chat.completion.chunk", "delta", delta, finish))

    def _envelope(self, kind: str, key: str, content: Any, finish: Finish | None) -> dict[str, Any]:
        reason = finish.reason if finish else None
        envelope = {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self.request.model,
            "choices": [{"index": 0, key: content, "logprobs": None, "finish_reason": reason}],
        }
        return envelope | {"usage": _usage(finish.usage)} if finish else envelope


def _call(id: str, name: str, arguments: str) -> dict[str, Any]:
    return {
        "id": f"call_{id}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
