"""Sending a model's answer, whole or as a stream, for as long as the client listens."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ferrule.core.errors import ApiError
from ferrule.core.events import Event, Progress, Started
from ferrule.core.reply import fold
from ferrule.dialects.wire import Exchange

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 10.0

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


def as_api_error(error: Exception, scope: Scope) -> ApiError:
    if not isinstance(error, ApiError):
        log.error("A request failed", exc_info=error)
        error = ApiError(500, "The server failed on this request")
    scope["record"].error = error.code or error.type
    return error


class Answer(Response):
    def __init__(self, exchange: Exchange, events: AsyncGenerator[Event, None]) -> None:
        self._exchange = exchange
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = asyncio.create_task(self._respond(scope, receive, send))
        # The body has been read, so the only message left is that the client has gone.
        gone = asyncio.ensure_future(receive())
        gone.add_done_callback(lambda _: work.cancel())
        try:
            await work
        except asyncio.CancelledError:
            if not gone.done():
                raise
        finally:
            gone.cancel()

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events) as events:
            if self._exchange.request.stream:
                return await _Stream(self._exchange, send).run(events, scope)
            reply = fold([event async for event in events if not isinstance(event, Progress)])
        whole = Response(self._exchange.body(reply), media_type="application/json")
        return await whole(scope, receive, send)


class _Stream:
    """The 200 waits for the first frame, so that a refusal keeps its own status."""

    def __init__(self, exchange: Exchange, send: Send) -> None:
        self._exchange = exchange
        self._send = send
        self._begun = False
        self._clock = asyncio.get_running_loop().time
        self._last_write = self._clock()

    async def run(self, events: AsyncGenerator[Event, None], scope: Scope) -> None:
        pulse = asyncio.create_task(self._keep_alive())
        last = b""
        try:
            async for event in events:
                announced = self._begun and isinstance(event, Started)
                if not announced and (frames := self._exchange.frames(event)):
                    await self._write(frames)
        except Exception as error:
            if not self._begun:
                raise
            last = self._exchange.failure(as_api_error(error, scope))
        finally:
            pulse.cancel()
        await self._write(last, more=False)

    async def _keep_alive(self) -> None:
        while True:
            if (wait := self._last_write + KEEP_ALIVE_SECONDS - self._clock()) > 0.01:
                await asyncio.sleep(wait)
            else:
                opening = b"" if self._begun else self._exchange.frames(Started())
                await self._write(opening + self._exchange.keep_alive())

    async def _write(self, data: bytes, more: bool = True) -> None:
        self._last_write = self._clock()
        try:
            if not self._begun:
                self._begun = True
                start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
                await self._send(start)
            await self._send({"type": "http.response.body", "body": data, "more_body": more})
        except (OSError, RuntimeError):
            pass  # The client has gone, and the word of it is about to cancel this task.
