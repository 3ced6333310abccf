"""What one HTTP worker runs on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ferrule.config import Config, Limits
from ferrule.core.backend import Backend
from ferrule.core.isolation import Helpers
from ferrule.pipeline.attachments import Attachments
from ferrule.pipeline.catalogue import Catalogue, Model
from ferrule.pipeline.metering import Meters
from ferrule.pipeline.pipeline import Pipeline
from ferrule.pipeline.schemas import Schemas
from ferrule.server.settings import Settings
from ferrule.store import Store, open_store, shared
from ferrule.upstream.backend import UpstreamBackend
from ferrule.upstream.pool import Pool


class Services:
    config: Config
    pipeline: Pipeline

    def __init__(
        self, store: Store, embedded: dict[str, Backend], secret: str, limits: Limits
    ) -> None:
        self.store = store
        self.helpers = Helpers()
        self.readers = Helpers(megabytes=limits.file_memory_mb)
        self.meters = Meters(store.ledger)
        self.pool = Pool()
        self._embedded = embedded
        self._secret = secret
        self._configuring = asyncio.Lock()

    async def configure(self, config: Config) -> None:
        """Requests in flight keep the pipeline, and so the prices, that they began with."""
        async with self._configuring:
            await self.pool.serve(config.models.values())
            models = [
                Model(id, model, self._backend(id, config)) for id, model in config.models.items()
            ]
            catalogue = Catalogue(models, config.default_model)
            schemas, files = Schemas(self.helpers, config.limits), Attachments(self.readers, config)
            self.pipeline = Pipeline(catalogue, schemas, files, self.meters, config.search)
            self.config, self.store.plans.named = config, config.plans

    def _backend(self, id: str, config: Config) -> Backend:
        if (model := config.models[id]).source:
            return self._embedded[id]
        return UpstreamBackend(id, model, self.pool.of(model), self._secret)


def embedded_backends(settings: Settings) -> dict[str, Backend]:
    if not settings.specs:
        return {}
    from ferrule.engine.backend import EmbeddedBackend
    from ferrule.engine.link import Link

    link = Link(settings.engine_socket)
    alike = {spec: EmbeddedBackend(spec, link) for spec in set(settings.specs.values())}
    return {name: alike[spec] for name, spec in settings.specs.items()}


@asynccontextmanager
async def open_services(
    settings: Settings, embedded: dict[str, Backend]
) -> AsyncIterator[Services]:
    async with open_store(settings.database) as store:
        secret = await shared.secret(store.database)
        services = Services(store, embedded, secret, settings.config.limits)
        await services.configure(settings.config)
        chores = services.meters.keep_leases, store.responses.keep_swept, services.pool.keep_checked
        tasks = [asyncio.create_task(chore()) for chore in chores]
        try:
            yield services
        finally:
            for task in tasks:
                task.cancel()
            await services.meters.drain()
            await services.pool.close()
            await services.helpers.close()
            await services.readers.close()
