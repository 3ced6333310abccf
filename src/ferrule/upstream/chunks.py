"""An upstream's reply as it is sent, read as leniently as is safe."""

from typing import Any

import msgspec
from msgspec import Struct

from ferrule.core.errors import ApiError

_LONGEST_FRAME = 2**24


class Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None


class Delta(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallDelta] | None = None


class Choice(Struct):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    stop_reason: str | int | None = None
    matched_stop: str | int | None = None


class Details(Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Counts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    reasoning_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: Counts | None = None
    error: Any = None
    object: str | None = None


_decode = msgspec.json.Decoder(Chunk).decode


def bad_reply(what: str) -> ApiError:
    return ApiError(502, f"The upstream {what}")


class Frames:
    """Server-sent events, or one whole JSON reply from a server that does not stream."""

    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        self._rest = bytearray()
        self.done = False

    def feed(self, data: bytes) -> list[tuple[Chunk, bytes]]:
        """The chunks that are now whole, each with its text. No data means the end."""
        self._rest += data
        if len(self._rest) > _LONGEST_FRAME:
            raise bad_reply("sent a chunk that is too large")
        self.done = not data
        if not self._streamed:
            return [_chunk(bytes(self._rest))] if self.done else []
        if data and b"\n" not in data:
            return []
        lines = bytes(self._rest).split(b"\n")
        self._rest = bytearray(lines.pop() if data else b"")
        texts = [line[5:].strip() for line in lines if line.startswith(b"data:")]
        if b"[DONE]" in texts:
            self.done, texts = True, texts[: texts.index(b"[DONE]")]
        return [_chunk(text) for text in texts if text]


def _chunk(text: bytes) -> tuple[Chunk, bytes]:
    try:
        return _decode(text), text
    except (ValueError, RecursionError):
        raise bad_reply("sent something that is not a Chat Completions reply") from None
