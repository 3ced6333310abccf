"""Asking a server for many records at once, and for fewer when it says that it is busy."""

import asyncio
import random
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import msgspec

from ferrule.bulk.inputs import Item
from ferrule.bulk.results import Results
from ferrule.core.errors import SetupError

_TRIES = 4
"""At an answer that broke off. Waiting for a busy server is no try."""
_LONGEST_WAIT = 60
_HOPELESS_CODES = ("insufficient_quota", "model_not_found")


class _Failed(Exception):
    """This record cannot be had; others may."""


class _Again(Exception):
    def __init__(self, reason: str, busy_for: float | None = None) -> None:
        super().__init__(reason)
        self.busy_for = busy_for


class Window:
    """How many requests may be out: halved when the server is busy, and growing back slowly."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._size = float(most)
        self._out = 0
        self._closed_until = 0.0
        self._changed = asyncio.Event()

    async def __aenter__(self) -> None:
        while (wait := self._closed_until - time.monotonic()) > 0 or self._out + 1 > self._size:
            self._changed.clear()
            await (asyncio.sleep(wait) if wait > 0 else self._changed.wait())
        self._out += 1

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._out -= 1
        if error is None:
            self._size = min(self._most, self._size + 1 / self._size)
        elif isinstance(error, _Again) and error.busy_for is not None:
            if time.monotonic() >= self._closed_until:
                self._size = max(1, self._size / 2)
            self._closed_until = time.monotonic() + error.busy_for
        self._changed.set()


@dataclass
class Extraction:
    url: str
    key: str
    schema: bytes
    instructions: str
    fields: dict[str, Any]
    """The rest of each request."""

    async def run(
        self,
        items: Generator[Item, None, None],
        results: Results,
        most: int,
        progress: Callable[[], None],
    ) -> None:
        async def work(session: aiohttp.ClientSession, window: Window) -> None:
            for item in items:
                try:
                    results.add(item.id, await self._persist(session, window, item))
                except _Failed as failure:
                    results.fail(item.id, str(failure))
                progress()

        async with aiohttp.ClientSession(
            headers={"x-api-key": self.key, "content-type": "application/json"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=3600),
        ) as session:
            window = Window(most)
            workers = [asyncio.create_task(work(session, window)) for _ in range(most)]
            try:
                await asyncio.gather(*workers)
            except SetupError:
                # What is under way is being paid for, so it is waited for and kept.
                items.close()
                await asyncio.wait(workers)
                raise

    async def _persist(self, session: aiohttp.ClientSession, window: Window, item: Item) -> str:
        tries = 0
        while True:
            try:
                async with window:
                    return await self._ask(session, item)
            except _Again as again:
                if again.busy_for is not None:
                    continue
                if (tries := tries + 1) < _TRIES:
                    await asyncio.sleep(random.uniform(0.25, 0.5) * 2**tries)
                elif isinstance(again.__cause__, aiohttp.ClientConnectorError):
                    raise SetupError(f"No server answers at {self.url}. Is it running?") from None
                else:
                    raise _Failed(str(again)) from None

    async def _ask(self, session: aiohttp.ClientSession, item: Item) -> str:
        body = self._body(item)
        try:
            async with session.post(f"{self.url}/chat/completions", data=body) as reply:
                content = await reply.read()
        except aiohttp.InvalidURL:
            raise SetupError(f"{self.url} is not a URL such as http://host:8000/v1") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _Again(f"The connection failed: {error}") from error
        if reply.status != 200:
            raise _refusal(reply, content)
        try:
            [choice] = msgspec.json.decode(content)["choices"]
        except (ValueError, LookupError, TypeError):
            raise SetupError(f"{self.url} does not answer as Chat Completions does") from None
        if choice["finish_reason"] != "stop":
            raise _Failed("The answer was cut at the output limit; see --max-tokens")
        return str(choice["message"]["content"])

    def _body(self, item: Item) -> bytes:
        try:
            said = {"system": self.instructions, "user": item.parts()}
        except OSError as error:
            raise _Failed(f"The file cannot be read: {error.strerror}") from None
        messages = [{"role": role, "content": content} for role, content in said.items()]
        form = {"type": "json_schema", "json_schema": {"schema": msgspec.Raw(self.schema)}}
        return msgspec.json.encode(self.fields | {"messages": messages, "response_format": form})


def _refusal(reply: aiohttp.ClientResponse, content: bytes) -> Exception:
    error: dict[str, Any] = {}
    with suppress(ValueError, LookupError, TypeError):
        error = dict(msgspec.json.decode(content)["error"])
    reason, status = error.get("message", f"Status {reply.status}"), reply.status
    of_all = error.get("code") in _HOPELESS_CODES or error.get("param") == "response_format"
    if of_all or status in (401, 403, 404, 405):
        hint = "Top up, or lower --max-tokens." * (status == 429)
        return SetupError(f"The server refuses: {reason}. {hint}".strip())
    if status in (429, 503):
        wait = reply.headers.get("retry-after", "")
        return _Again(reason, min(int(wait), _LONGEST_WAIT) if wait.isdecimal() else 1)
    transient = status >= 500 and reply.headers.get("x-should-retry") != "false"
    return _Again(reason) if transient else _Failed(reason)
