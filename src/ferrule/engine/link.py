"""A worker's connection to the engine."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import cast

from ferrule.core.backend import Status
from ferrule.core.errors import ApiError, overloaded
from ferrule.core.events import Event, Finish
from ferrule.engine.protocol import (
    Cancel,
    Channel,
    Command,
    Events,
    Failure,
    Inspect,
    Measure,
    Measured,
    ModelSpec,
    Outline,
    Reply,
    Report,
    Submit,
    Task,
)

_RESTART_WAIT = 4.0


class _Connection(Channel[Reply]):
    def __init__(self) -> None:
        super().__init__(Reply)
        self.inboxes: dict[int, asyncio.Queue[Reply]] = {}

    def received(self, message: Reply) -> None:
        if inbox := self.inboxes.get(message.id):
            inbox.put_nowait(message)

    def connection_lost(self, exc: Exception | None) -> None:
        for number in self.inboxes:
            self.received(Failure(number, 502, "The engine stopped during this request", {}))


class Link:
    def __init__(self, socket: str) -> None:
        self._socket = socket
        self._connection: _Connection | None = None
        self._numbers = itertools.count()

    async def generate(self, model: ModelSpec, task: Task) -> AsyncGenerator[Event, None]:
        async with self._asking(lambda id: Submit(id, model, task), _RESTART_WAIT) as reply:
            while isinstance(batch := await reply(), Events):
                for event in batch.events:
                    yield event
                    if isinstance(event, Finish):
                        return

    async def outline(self, model: ModelSpec, size: tuple[int, int]) -> Outline:
        async with self._asking(lambda id: Measure(id, model, size), _RESTART_WAIT) as reply:
            return cast(Measured, await reply()).outline

    async def inspect(self, model: ModelSpec) -> Status:
        try:
            async with self._asking(lambda id: Inspect(id, model), 0) as reply:
                return cast(Report, await reply()).status
        except ApiError:
            return Status("starting")

    @asynccontextmanager
    async def _asking(
        self, command: Callable[[int], Command], patience: float
    ) -> AsyncIterator[Callable[[], Awaitable[Reply]]]:
        async def reply() -> Reply:
            if isinstance(found := await inbox.get(), Failure):
                raise ApiError(found.status, found.message, headers=found.headers)
            return found

        connection = await self._connect(patience)
        number = next(self._numbers)
        inbox = connection.inboxes[number] = asyncio.Queue()
        try:
            connection.send(command(number))
            yield reply
        finally:
            del connection.inboxes[number]
            connection.send(Cancel(number))

    async def _connect(self, patience: float) -> _Connection:
        deadline = time.monotonic() + patience
        while (connection := self._open()) is None:
            try:
                loop = asyncio.get_running_loop()
                transport, made = await loop.create_unix_connection(_Connection, self._socket)
            except OSError as error:
                if time.monotonic() >= deadline:
                    raise overloaded("The engine is starting") from error
                await asyncio.sleep(0.05)
                continue
            if self._open():
                transport.close()
            else:
                self._connection = made
        return connection

    def _open(self) -> _Connection | None:
        connection = self._connection
        return connection if connection and not connection.transport.is_closing() else None
