"""A worker's connection to the engine."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator

from ferrule.core.backend import Status
from ferrule.core.errors import ApiError, overloaded
from ferrule.core.events import Event, Finish
from ferrule.engine.protocol import (
    Cancel,
    Channel,
    Events,
    Failure,
    Inspect,
    ModelSpec,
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
        connection = await self._connect(_RESTART_WAIT)
        number = next(self._numbers)
        inbox = connection.inboxes[number] = asyncio.Queue()
        try:
            connection.send(Submit(number, model, task))
            while isinstance(reply := await inbox.get(), Events):
                for event in reply.events:
                    yield event
                    if isinstance(event, Finish):
                        return
            assert isinstance(reply, Failure)
            raise ApiError(reply.status, reply.message, headers=reply.headers)
        finally:
            del connection.inboxes[number]
            connection.send(Cancel(number))

    async def inspect(self, model: ModelSpec) -> Status:
        number = next(self._numbers)
        try:
            connection = await self._connect(0)
        except ApiError:
            return Status("starting")
        inbox = connection.inboxes[number] = asyncio.Queue()
        try:
            connection.send(Inspect(number, model))
            reply = await inbox.get()
        finally:
            del connection.inboxes[number]
        return reply.status if isinstance(reply, Report) else Status("starting")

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
