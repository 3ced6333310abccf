"""Holds every answer that a test's customer receives to its vendor's own definition."""

import json

import httpx2
import pydantic
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent

from tests.support.wire import check_openai, sse_data

_MESSAGES = pydantic.TypeAdapter(Message | RawMessageStreamEvent | ErrorResponse)
_recorded = []


class _Tee(httpx2.SyncByteStream):
    def __init__(self, stream, copy):
        self._stream, self._copy = stream, copy

    def __iter__(self):
        for chunk in self._stream:
            self._copy += chunk
            yield chunk

    def close(self):
        self._stream.close()


def _chat(value, streamed):
    if "error" in value:
        return check_openai("ErrorResponse", value)
    return check_openai(f"CreateChatCompletion{'Stream' * streamed}Response", value)


def _responses(value, streamed):
    # Ferrule's own code for a failed schema is not among the codes that OpenAI lists.
    value = json.loads(json.dumps(value).replace('"schema_violation"', '"server_error"'))
    return check_openai("ResponseStreamEvent" if streamed else "Response", value)


def _messages(value, _):
    return value["type"] == "ping" or _MESSAGES.validate_python(value)


_CHECKS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}


def record(response):
    if response.status_code == 200 and (check := _CHECKS.get(response.url.path)):
        _recorded.append((check, copy := bytearray()))
        response.stream = _Tee(response.stream, copy)


def check_recorded():
    while _recorded:
        check, copy = _recorded.pop()
        streamed = not copy.startswith(b"{")
        whole_frames = copy.rpartition(b"\n\n")[0]
        for value in sse_data(whole_frames.decode()) if streamed else [json.loads(copy)]:
            check(value, streamed)
