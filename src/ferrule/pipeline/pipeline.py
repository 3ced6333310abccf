"""The way of a request."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from ferrule.config import SearchConfig
from ferrule.core.backend import Prompt
from ferrule.core.events import Event, Finish
from ferrule.core.record import Record
from ferrule.core.request import Request
from ferrule.pipeline.admission import admit
from ferrule.pipeline.attachments import Attachments
from ferrule.pipeline.catalogue import Catalogue
from ferrule.pipeline.check import generate
from ferrule.pipeline.metering import Meter, Meters
from ferrule.pipeline.schemas import Schemas
from ferrule.pipeline.search.loop import SearchLoop
from ferrule.pipeline.sizing import worst_case
from ferrule.store.keys import Caller
from ferrule.store.ledger import Claim


@dataclass
class Pipeline:
    catalogue: Catalogue
    schemas: Schemas
    attachments: Attachments
    meters: Meters
    search: SearchConfig | None

    async def answer(
        self, request: Request, caller: Caller, record: Record
    ) -> AsyncGenerator[Event, None]:
        model, job = await admit(request, caller, self.catalogue, self.schemas, self.attachments)
        record.model = model.id
        prompt = await model.backend.prepare(job)
        limit, amount = await worst_case(request, caller, model, prompt)
        unit, price = model.config.billing, model.price_record
        claim = Claim(record.id, caller.account, caller.key, model.id, unit, price, amount)
        meter = Meter(self.meters.ledger, claim, model, prompt, record, request.stream)
        if self.search and request.search and request.search.tool in job.arguments:
            source = SearchLoop(job, meter, limit, self.schemas, self.search).run()
        else:
            source = generate(job, prompt, limit, self.schemas)
        async with self.meters.hold(meter), aclosing(source):
            async for event in source:
                if isinstance(event, Finish):
                    await meter.complete(event)
                else:
                    meter.count(event)
                yield event

    async def count(self, request: Request, caller: Caller) -> Prompt:
        model, job = await admit(request, caller, self.catalogue, self.schemas, self.attachments)
        prompt = await model.backend.prepare(job)
        await prompt.measure()
        return prompt
