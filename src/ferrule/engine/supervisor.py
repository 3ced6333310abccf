"""Starts the engine process, and again whenever it dies."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from ferrule.engine.protocol import EngineSettings

log = logging.getLogger(__name__)


@contextmanager
def supervised(settings: EngineSettings) -> Iterator[None]:
    stopping = threading.Event()
    command = [sys.executable, "-P", "-m", "ferrule.engine.process", msgspec.json.encode(settings)]

    def start() -> subprocess.Popen[bytes]:
        # The engine exits when this pipe closes, so it never outlives the server.
        return subprocess.Popen(command, stdin=subprocess.PIPE)  # type: ignore[arg-type]

    process = start()

    def watch() -> None:
        nonlocal process
        while True:
            born = time.monotonic()
            with process:  # Closes its pipe afterwards.
                process.wait()
            if stopping.is_set():
                return
            log.error("The engine exited with status %s; starting it again", process.returncode)
            if stopping.wait(born + 1 - time.monotonic()):
                return
            process = start()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopping.set()
        while watcher.is_alive():
            process.kill()
            watcher.join(0.1)
