"""The start of an HTTP worker's process."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from pathlib import Path
from typing import Any


def load_worker(file: Path) -> Any:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    # Imported here, so that the main process stays small.
    from ferrule.server.app import App
    from ferrule.server.services import embedded_backends
    from ferrule.server.settings import read_settings

    settings = read_settings(file)
    app = App(settings, embedded_backends(settings), file)
    # Requests free nearly all that they make, so frequent searches for cycles find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    return app


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
