"""The main process of `ferrule serve`: it prepares the models and watches over the others."""

import _thread
import asyncio
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops
from granian.log import LogLevels

from ferrule.config import Config
from ferrule.core.errors import ApiError, SetupError
from ferrule.engine.supervisor import supervised
from ferrule.server.preparation import plan_engine, prepare_upstreams
from ferrule.server.settings import Settings
from ferrule.server.worker import load_worker
from ferrule.store import open_store
from ferrule.store.shared import publish_plans

log = logging.getLogger(__name__)

_CONNECTIONS = 8192


class _Server(Granian):  # type: ignore[misc,valid-type]
    """Granian's own handlers take a lock that the code they interrupt may hold, and can hang."""

    reconfigure: Callable[[], None]
    _reloading = _thread.allocate_lock()

    def signal_handler_interrupt(self, *_: Any) -> None:
        _thread.start_new_thread(super().signal_handler_interrupt, ())

    def signal_handler_reload(self, *_: Any) -> None:
        _thread.start_new_thread(self._reload_in_place, ())

    def _reload_in_place(self) -> None:
        with self._reloading:
            try:
                self.reconfigure()
            except (SetupError, ApiError) as error:
                return log.error("Not reloaded: %s", error)
            for worker in self.wrks:
                with suppress(ProcessLookupError):
                    os.kill(worker.inner.pid, signal.SIGHUP)
            return log.warning("Reloaded the catalogue")


def check_address(host: str, port: int) -> str:
    """The address to listen on. Granian would share a port that another Ferrule has."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(
            f"Cannot listen on {host}:{port}: {reason}. Try --port or --host."
        ) from error
    return str(address[0])


def launch(
    read_config: Callable[[], Config],
    database: Path | str,
    address: tuple[str, int],
    workers: int,
    announce: Callable[[Config], None],
) -> None:
    host, config = check_address(*address), read_config()
    with ExitStack() as stack:
        # Only this user may enter the folder, and so reach the engine.
        private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ferrule-")))
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(private)
        settings, file = Settings(config, database, str(private / "engine")), private / "settings"
        if any(model.source for model in config.models.values()):
            settings.specs, engine = plan_engine(config, settings.engine_socket)
            stack.enter_context(supervised(engine))
        _hand_over(settings, file, config)
        announce(config)
        server = _Server(
            "ferrule",
            address=host,
            port=address[1],
            workers=workers,
            interface=Interfaces.ASGI,
            loop=Loops.uvloop,
            http=HTTPModes.http1,
            websockets=False,
            backlog=_CONNECTIONS,
            backpressure=_CONNECTIONS,
            log_level=LogLevels.warning,
            respawn_failed_workers=True,
            workers_kill_timeout=config.limits.drain_seconds,
        )
        server.reconfigure = lambda: _hand_over(settings, file, read_config())
        server.serve(target_loader=partial(load_worker, file), wrap_loader=False)


def _hand_over(settings: Settings, file: Path, config: Config) -> None:
    async def publish() -> None:
        async with open_store(settings.database) as store:
            await publish_plans(store.database, config.plans)

    for id, model in config.models.items():
        before = settings.config.models.get(id)
        if model.source and not (before and before.source == model.source):
            raise SetupError(f"[models.{id}]: a new embedded model needs a restart")
    prepare_upstreams(config)
    asyncio.run(publish())
    settings.config = config
    settings.write(file)
