"""From neutral events to a Chat Completions reply."""

import time
from typing import Any

from ferrule.core.errors import ApiError
from ferrule.core.events import (
    Arguments,
    CallStart,
    Cited,
    Event,
    Finish,
    Reasoning,
    Searched,
    Started,
    Text,
    Usage,
)
from ferrule.core.reply import Reply
from ferrule.core.request import Request
from ferrule.dialects.wire import encode, frame, url_citation


class ChatExchange:
    def __init__(self, request: Request, id: str) -> None:
        self.request = request
        self._id = f"chatcmpl-{id}"
        self._created = int(time.time())
        self._call = -1
        self._written = self._run_start = 0
        self._searches: list[Searched] = []
        self._citations: list[Cited] = []

    def body(self, reply: Reply) -> bytes:
        calls = [_call(call.id, call.name, call.arguments) for call in reply.calls]
        message: dict[str, Any] = {
            "role": "assistant",
            "content": reply.text or (None if calls else ""),
            "reasoning_content": reply.reasoning or None,
            "refusal": None,
        }
        message |= {"tool_calls": calls} if calls else {}
        if searches := [block for block in reply.blocks if isinstance(block, Searched)]:
            closing = last.text if isinstance(last := reply.blocks[-1], Text) else ""
            message |= _searched(searches, reply.citations, len(reply.text) - len(closing))
        return encode(self._envelope("chat.completion", "message", message, reply.finish))

    def frames(self, event: Event) -> bytes:
        match event:
            case Text():
                self._written += len(event.text)
                return self._chunk({"content": event.text})
            case Searched():
                self._searches.append(event)
                self._run_start = self._written
            case Cited():
                self._citations.append(event)
            case Reasoning():
                self._run_start = self._written
                return self._chunk({"reasoning_content": event.text})
            case CallStart():
                self._call, self._run_start = self._call + 1, self._written
                return self._call_chunk(_call(event.id, event.name, ""))
            case Arguments():
                return self._call_chunk({"function": {"arguments": event.text}})
            case Started():
                return self._chunk({"role": "assistant", "content": ""})
            case Finish():
                sources = _searched(self._searches, self._citations, self._run_start)
                return self._chunk(sources if self._searches else {}, event) + b"data: [DONE]\n\n"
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


def _searched(searches: list[Searched], citations: list[Cited], offset: int) -> dict[str, Any]:
    """OpenAI's shape has no place for the searches themselves, or for one that failed."""
    outcomes = [
        {"query": s.query, "status": "failed" if s.failure else "completed", "error": s.failure}
        for s in searches
    ]
    notes = [{"type": "url_citation", "url_citation": url_citation(c, offset)} for c in citations]
    return {"annotations": notes, "web_searches": outcomes}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
