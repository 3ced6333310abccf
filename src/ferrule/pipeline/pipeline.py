"""The way of a request."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from ferrule.core.errors import too_long
from ferrule.core.events import Event
from ferrule.core.request import Request
from ferrule.pipeline.admission import admit
from ferrule.pipeline.catalogue import Catalogue, Model
from ferrule.pipeline.check import generate
from ferrule.pipeline.metering import Meters
from ferrule.pipeline.schemas import Schemas
from ferrule.store.keys import Caller
from ferrule.store.ledger import Claim


@dataclass
class Pipeline:
    catalogue: Catalogue
    schemas: Schemas
    meters: Meters

    async def answer(
        self, request: Request, caller: Caller, id: str
    ) -> AsyncGenerator[Event, None]:
        model, job = await admit(request, caller, self.catalogue, self.schemas)
        prompt = await model.backend.prepare(job)
        limit = _output_limit(request, model, prompt.tokens)
        price = model.config.price
        amount = price.at_most(prompt.tokens, limit)
        claim = Claim(
            id, caller.account, caller.key, model.id, "tokens", model.price_record, amount
        )
        source = generate(job, prompt, limit, self.schemas)
        async with self.meters.hold(claim, price, request.stream) as meter, aclosing(source):
            async for event in source:
                await meter.count(event)
                yield event

    async def count(self, request: Request, caller: Caller) -> int:
        model, job = await admit(request, caller, self.catalogue, self.schemas)
        return (await model.backend.prepare(job)).tokens


def _output_limit(request: Request, model: Model, prompt: int) -> int:
    room = model.backend.context - prompt
    if room < 1:
        raise too_long(prompt, model.backend.context - 1)
    return min(request.max_tokens or model.config.default_max_tokens, room)
