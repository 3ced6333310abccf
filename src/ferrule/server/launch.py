"""The main process of `ferrule serve`: it prepares the models and watches over the others."""

import _thread
import logging
import multiprocessing
import os
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops
from granian.log import LogLevels

from ferrule.config import Config
from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch
from ferrule.engine.protocol import EngineSettings, ModelSpec
from ferrule.engine.supervisor import supervised
from ferrule.server.app import App
from ferrule.server.services import Settings, make_backends

_DRAIN_SECONDS = 60
_CONNECTIONS = 8192


class _Server(Granian):  # type: ignore[misc,valid-type]
    def signal_handler_interrupt(self, *_: Any) -> None:
        # Granian's handler takes a lock that the code it interrupts may hold, and would hang.
        _thread.start_new_thread(super().signal_handler_interrupt, ())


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
    config: Config, data_dir: Path, host: str, port: int, workers: int, announce: Callable[[], None]
) -> None:
    address = check_address(host, port)
    with ExitStack() as stack:
        # Only this user may enter the folder, and so reach the engine.
        engine_socket = (
            f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='ferrule-'))}/engine"
        )
        specs, engine = _plan_engine(config, engine_socket)
        stack.enter_context(supervised(engine))
        announce()
        server = _Server(
            "ferrule",
            address=address,
            port=port,
            workers=workers,
            interface=Interfaces.ASGI,
            loop=Loops.uvloop,
            http=HTTPModes.http1,
            websockets=False,
            backlog=_CONNECTIONS,
            backpressure=_CONNECTIONS,
            log_level=LogLevels.warning,
            respawn_failed_workers=True,
            workers_kill_timeout=_DRAIN_SECONDS,
        )
        loader = partial(_load_worker, Settings(config, data_dir, engine_socket, specs))
        server.serve(target_loader=loader, wrap_loader=False)


def _plan_engine(config: Config, socket_path: str) -> tuple[dict[str, ModelSpec], EngineSettings]:
    from ferrule.engine.sizing import memory_bound, size_model

    limits = config.limits
    memory = memory_bound(limits.engine_memory_mb)
    specs = {name: size_model(fetch(m.source), m, memory) for name, m in config.models.items()}
    default = (config.default_model or next(iter(config.models))).casefold()
    preload = next((spec for name, spec in specs.items() if name.casefold() == default), None)
    return specs, EngineSettings(socket_path, preload, memory, limits.queue, limits.queue_seconds)


def _load_worker(settings: Settings) -> Any:
    logging.basicConfig(format="%(message)s")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return App(settings, make_backends(settings))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
