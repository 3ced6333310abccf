"""One request's place in the scheduler."""

import asyncio
from collections.abc import Callable

from ferrule.core.events import Event
from ferrule.engine.decoding.generation import Generation
from ferrule.engine.scheduling.slot import Slot


class Sequence:
    def __init__(
        self, account: int, generation: Generation, emit: Callable[[list[Event]], None]
    ) -> None:
        self.account = account
        self.generation = generation
        self.tokens = generation.tokens
        self.emit = emit
        self.slot: Slot | None = None
        self.served = 0
        """The number of the last pass that it had rows in."""
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def pending(self) -> int:
        """How many of its tokens the model has yet to read."""
        return len(self.tokens) - (self.slot.filled if self.slot else 0)

    def end(self, error: Exception | None = None) -> None:
        if self.ended.done():
            return
        if error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)
