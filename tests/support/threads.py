"""The server and the engine in threads of the test process, so that tests can script them."""

import asyncio
import tempfile
import threading
from contextlib import contextmanager, suppress

import msgspec
from granian.constants import Interfaces
from granian.server.embed.asyncio import Server

from ferrule.config import Config, ModelConfig
from ferrule.engine import process
from ferrule.engine.backend import EmbeddedBackend
from ferrule.engine.link import Link
from ferrule.engine.protocol import EngineSettings
from ferrule.engine.residents import Residents
from ferrule.engine.sizing import size_model
from ferrule.server.app import App
from ferrule.server.settings import Settings
from ferrule.store.shared import publish_plans
from tests.support.served import Served, eventually


@contextmanager
def in_thread(coroutine, stop=None):
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run():
        with asyncio.Runner(loop_factory=lambda: loop), suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(stop or task.cancel)
        thread.join(20)


@contextmanager
def app_in_thread(folder, backends, database=None, **config):
    """Serve the given backends. `config` is the TOML's content, less each model's source."""
    tables = config.pop("models", {})
    models = tables | {name: {"source": "-"} | tables.get(name, {}) for name in backends}
    served = Served(folder, database)
    settings = Settings(msgspec.convert({"models": models, **config}, Config), served.database)
    served.with_store(lambda store: publish_plans(store.database, settings.config.plans))
    server = Server(
        App(settings, backends), port=served.port, interface=Interfaces.ASGI, log_enabled=False
    )
    with in_thread(server.serve(), server.stop):
        eventually(lambda: served.answers("/v1/models"))
        yield served


@contextmanager
def engine_in_thread(folder, path, loader, queue=64, **options):
    """Serve one GGUF through the real engine, on whatever runtime `loader` makes."""
    spec = size_model(path, ModelConfig(source="-", threads=1, **options), 2**32)
    with tempfile.TemporaryDirectory() as private:
        settings = EngineSettings(f"{private}/engine", spec, 2**32, queue, 540)
        backends = {"model": EmbeddedBackend(spec, Link(settings.socket))}
        with (
            in_thread(process.serve(settings, Residents(settings, loader))),
            app_in_thread(folder, backends) as served,
        ):
            eventually(served.answers)
            yield served
