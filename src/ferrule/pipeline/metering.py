"""What a request owes at each moment, and the lease on its hold."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ferrule.config import Price
from ferrule.core.errors import ApiError
from ferrule.core.events import Event, Finish, Progress, Started, Usage
from ferrule.pipeline.check import SCHEMA_VIOLATION
from ferrule.store.ledger import LEASE_SECONDS, Charge, Claim, Ledger, Status

log = logging.getLogger(__name__)


class Meter:
    def __init__(self, ledger: Ledger, claim: Claim, price: Price, streamed: bool) -> None:
        self._ledger = ledger
        self._claim = claim
        self._price = price
        self._streamed = streamed
        self._started = False
        self._settled = False
        self._lost = False
        self._generated: Usage | None = None
        self._delivered: Usage | None = None

    async def count(self, event: Event) -> None:
        """Call this before the event goes out: the charge is committed before the last byte."""
        if isinstance(event, Progress):
            self._generated = event.usage
        elif isinstance(event, Started):
            self._started = True
        elif isinstance(event, Finish):
            self._lost = not await self._settle("completed", event.usage)
        elif self._streamed:
            self._delivered = self._generated
        if self._lost:
            raise ApiError(502, "The hold on the balance lapsed during this request")

    async def renew(self) -> None:
        kept = await self._ledger.renew(self._claim, self._charge(self._delivered))
        self._lost |= not kept and not self._settled

    async def abandon(self, cause: BaseException) -> None:
        if self._settled:
            return
        if not isinstance(cause, Exception):
            await self._settle("cancelled", self._generated)
        elif isinstance(cause, ApiError) and cause.code == SCHEMA_VIOLATION:
            await self._settle("failed", self._generated)
        elif isinstance(cause, ApiError) and not self._started and cause.type != "api_error":
            await self._settle("refused", None)
        else:
            await self._settle("failed", self._delivered)

    async def _settle(self, status: Status, usage: Usage | None) -> bool:
        self._settled = True
        return await self._ledger.settle(self._claim, status, self._charge(usage))

    def _charge(self, usage: Usage | None) -> Charge:
        return Charge(self._price.of(usage), usage) if usage else Charge()


class Meters:
    """The holds of this process."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._open: set[Meter] = set()

    @asynccontextmanager
    async def hold(self, claim: Claim, price: Price, streamed: bool) -> AsyncIterator[Meter]:
        meter = Meter(self._ledger, claim, price, streamed)
        try:
            await self._ledger.hold(claim)
            self._open.add(meter)
            yield meter
        except BaseException as cause:
            # Should the database be down, the lease runs out and settles the hold.
            with suppress(ApiError):
                await meter.abandon(cause)
            raise
        finally:
            self._open.discard(meter)

    async def keep_leases(self) -> None:
        """Renew this process's leases, and settle those that others let lapse."""
        while True:
            try:
                await asyncio.gather(*(meter.renew() for meter in self._open))
                await self._ledger.expire(time.time())
            except Exception as error:
                log.error("Cannot renew leases: %s", error)
            await asyncio.sleep(LEASE_SECONDS / 10)
