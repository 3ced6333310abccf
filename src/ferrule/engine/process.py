"""The engine process: one loop that takes commands between the models' steps."""

import asyncio
import logging
import os
import signal
import sys
import threading

import msgspec
import uvloop

from ferrule.core.errors import ApiError
from ferrule.core.events import Event
from ferrule.engine.decoding.generation import Generation
from ferrule.engine.protocol import (
    Cancel,
    Channel,
    Command,
    EngineSettings,
    Events,
    Failure,
    Inspect,
    Measure,
    Measured,
    Report,
    Submit,
)
from ferrule.engine.residents import Residents
from ferrule.engine.runtime import LlamaRuntime
from ferrule.engine.scheduling.sequence import Sequence

log = logging.getLogger("ferrule.engine")


class Worker(Channel[Command]):
    """The engine's end of one HTTP worker's connection."""

    def __init__(self, residents: Residents) -> None:
        super().__init__(Command)
        self._residents = residents
        self._requests: dict[int, asyncio.Task[None]] = {}

    def received(self, message: Command) -> None:
        match message:
            case Submit() | Measure():
                self._requests[message.id] = asyncio.create_task(self._serve(message))
            case Cancel():
                if request := self._requests.pop(message.id, None):
                    request.cancel()
            case Inspect():
                self.send(Report(message.id, self._residents.status(message.model)))

    def connection_lost(self, exc: Exception | None) -> None:
        for request in self._requests.values():
            request.cancel()

    async def _serve(self, asked: Submit | Measure) -> None:
        def emit(events: list[Event]) -> None:
            self.send(Events(asked.id, events))

        try:
            async with self._residents.using(asked.model) as model:
                if isinstance(asked, Measure):
                    return self.send(Measured(asked.id, model.runtime.outline(asked.size)))
                generation = await Generation.prepare(asked.task, model.grammars, model.habits)
                return await model.run(Sequence(asked.task.account, generation, emit))
        except ApiError as error:
            return self.send(Failure(asked.id, error.status, error.message, error.headers))
        except Exception:
            log.exception("A request failed in the engine")
            return self.send(Failure(asked.id, 502, "The engine failed on this request", {}))


async def serve(settings: EngineSettings, residents: Residents) -> None:
    if settings.preload:
        residents.load(settings.preload)
    loop = asyncio.get_running_loop()
    server = await loop.create_unix_server(lambda: Worker(residents), settings.socket)
    await server.serve_forever()


def _exit_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    # A signal to the whole group must not fail the requests that the server is draining.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_server, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    settings = msgspec.json.decode(sys.argv[1], type=EngineSettings)
    uvloop.run(serve(settings, Residents(settings, LlamaRuntime)))


if __name__ == "__main__":
    main()
