"""What a request owes at each moment, and the lease on its hold."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from ferrule.core.backend import Prompt
from ferrule.core.errors import ApiError
from ferrule.core.events import Event, Finish, Progress, Started, Usage
from ferrule.core.record import Record
from ferrule.pipeline.catalogue import Model
from ferrule.pipeline.check import SCHEMA_VIOLATION
from ferrule.store.ledger import LEASE_SECONDS, Charge, Claim, Ledger, Status

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 15.0


@dataclass(eq=False)
class Meter:
    ledger: Ledger
    claim: Claim
    model: Model
    prompt: Prompt
    record: Record
    streamed: bool
    _started: bool = False
    _settled: bool = False
    _lost: bool = False
    _generated: Usage | None = None
    _delivered: Usage | None = None

    def __post_init__(self) -> None:
        self._began = time.monotonic()

    def count(self, event: Event) -> None:
        """Call this before the event goes out."""
        if isinstance(event, Progress):
            self._generated = event.usage
        elif isinstance(event, Started):
            self._started = True
        elif self.streamed:
            if self._delivered is None:
                self.record.first_token_seconds = round(time.monotonic() - self._began, 4)
            self._delivered = self._generated
        if self._lost:
            raise _lapsed()

    async def complete(self, finish: Finish) -> None:
        """The charge is committed before the reply's last byte."""
        if not await self._settle("completed", finish.usage):
            raise _lapsed()

    async def cover(self, spent: Usage, prompt: int, output: int) -> bool:
        """Extend the hold over one more generation. False if the balance is too low for that."""
        if self.claim.unit == "calls":
            return True
        more = self.model.cost(spent) + self.model.worst_case(prompt, output) - self.claim.amount
        return more <= 0 or await self.ledger.extend(self.claim, more)

    async def renew(self) -> None:
        kept = await self.ledger.renew(self.claim, self._charge(self._delivered))
        self._lost |= not kept and not self._settled

    async def abandon(self, cause: BaseException) -> None:
        if self._settled:
            return
        if not isinstance(cause, Exception):
            await self._settle("cancelled", await self._exact(self._generated))
        elif isinstance(cause, ApiError) and cause.code == SCHEMA_VIOLATION:
            await self._settle("failed", self._generated)
        elif isinstance(cause, ApiError) and not self._started and cause.type != "api_error":
            await self._settle("refused", None)
        else:
            await self._settle("failed", await self._exact(self._delivered))

    async def _exact(self, usage: Usage | None) -> Usage | None:
        """A reply that broke off may lack its upstream's count of the prompt."""
        estimate = self.prompt.tokens
        if not usage or usage.input != estimate:
            return usage
        await self.prompt.measure()
        return replace(usage, input=self.prompt.tokens)

    async def _settle(self, status: Status, usage: Usage | None) -> bool:
        """Outlasts a restart of the database."""
        self._settled, charge = True, self._charge(usage)
        deadline, retried = time.monotonic() + _SETTLE_SECONDS, False
        self._note(status, charge)
        while True:
            try:
                settled = await self.ledger.settle(self.claim, status, charge)
                return settled or (retried and await self.ledger.ended_as(self.claim) == status)
            except ApiError:
                if time.monotonic() > deadline:
                    raise
            retried = True
            await asyncio.sleep(0.2)

    def _charge(self, usage: Usage | None) -> Charge:
        return Charge(self.model.cost(usage), usage) if usage else Charge()

    def _note(self, status: Status, charge: Charge) -> None:
        record, usage = self.record, charge.usage
        record.outcome, record.cost = status, min(charge.cost, self.claim.amount)
        record.input_tokens, record.cached_tokens = usage.input, usage.cached
        record.output_tokens = usage.output


def _lapsed() -> ApiError:
    return ApiError(502, "The hold on the balance lapsed during this request")


class Meters:
    """The holds of this process."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._open: set[Meter] = set()

    @asynccontextmanager
    async def hold(self, meter: Meter) -> AsyncIterator[None]:
        """Should the database stay down, the lease runs out and settles the hold."""
        try:
            await self.ledger.hold(meter.claim)
            self._open.add(meter)
            yield
        except BaseException as cause:
            # A hold whose caller was cancelled takes place all the same.
            if meter in self._open or not isinstance(cause, Exception):
                with suppress(ApiError):
                    await meter.abandon(cause)
            raise
        finally:
            self._open.discard(meter)

    async def drain(self) -> None:
        """Wait for the requests whose clients have left to be settled."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self._open and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def keep_leases(self) -> None:
        """Renew this process's leases, and settle those that others let lapse."""
        while True:
            try:
                await asyncio.gather(*(meter.renew() for meter in self._open))
                await self.ledger.expire(time.time())
            except Exception as error:
                log.error("Cannot renew leases: %s", error)
            await asyncio.sleep(LEASE_SECONDS / 10)
