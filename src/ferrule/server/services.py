"""What one HTTP worker runs on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ferrule.config import Config
from ferrule.core.backend import Backend
from ferrule.core.isolation import Helpers
from ferrule.engine.link import Link
from ferrule.engine.protocol import ModelSpec
from ferrule.pipeline.catalogue import Catalogue, Model
from ferrule.pipeline.metering import Meters
from ferrule.pipeline.pipeline import Pipeline
from ferrule.pipeline.schemas import Schemas
from ferrule.store import Store, open_store


class Settings(Struct):
    """What the main process hands to each worker."""

    config: Config
    data_dir: Path
    engine_socket: str
    specs: dict[str, ModelSpec]


@dataclass
class Services:
    config: Config
    store: Store
    pipeline: Pipeline


def make_backends(settings: Settings) -> dict[str, Backend]:
    from ferrule.engine.backend import EmbeddedBackend

    link = Link(settings.engine_socket)
    shared = {spec: EmbeddedBackend(spec, link) for spec in set(settings.specs.values())}
    return {name: shared[spec] for name, spec in settings.specs.items()}


@asynccontextmanager
async def open_services(
    settings: Settings, backends: dict[str, Backend]
) -> AsyncIterator[Services]:
    config, helpers = settings.config, Helpers()
    models = [Model(name, model, backends[name]) for name, model in config.models.items()]
    async with open_store(settings.data_dir) as store:
        meters = Meters(store.ledger)
        catalogue = Catalogue(models, config.default_model)
        leases = asyncio.create_task(meters.keep_leases())
        sweeps = asyncio.create_task(store.responses.keep_swept())
        try:
            yield Services(
                config, store, Pipeline(catalogue, Schemas(helpers, config.limits), meters)
            )
        finally:
            leases.cancel()
            sweeps.cancel()
            await helpers.close()
