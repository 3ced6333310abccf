"""The models in memory: loaded on demand, and unloaded when another needs the room."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from ferrule.core.backend import Status
from ferrule.core.errors import ApiError, SetupError, overloaded
from ferrule.engine.decoding.drafts import Habits
from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.protocol import EngineSettings, ModelSpec
from ferrule.engine.runtime import Runtime
from ferrule.engine.scheduling.queue import FairQueue
from ferrule.engine.scheduling.scheduler import Scheduler
from ferrule.engine.scheduling.sequence import Sequence
from ferrule.engine.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_LOAD_WAIT = 5.0
_LOOP_TURNS = 4
_BUSY_WAIT = 2.0


class Resident:
    def __init__(self, spec: ModelSpec, runtime: Runtime, settings: EngineSettings) -> None:
        self.runtime = runtime
        self.grammars = Grammars(Vocabulary(spec.path))
        self.habits = Habits()
        self.scheduler = Scheduler(runtime, spec, FairQueue(settings.queue, settings.queue_seconds))
        self._stepping: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def time_when_idle(self) -> None:
        costs = self.scheduler.costs
        if costs.due_in == 0 and not self.scheduler.busy:
            costs.probe()
        if (wait := costs.due_in) is not None:
            wait = max(wait, _BUSY_WAIT if self.scheduler.busy else 0.01)
            self._timer = asyncio.get_running_loop().call_later(wait, self.time_when_idle)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.runtime.close()

    async def run(self, sequence: Sequence) -> None:
        self.scheduler.add(sequence)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step())
        try:
            await sequence.ended
        finally:
            self.scheduler.remove(sequence)

    async def _step(self) -> None:
        while self.scheduler.busy:
            self.scheduler.step()
            # Enough turns for a command that came during the step to act before the next.
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)


class Residents:
    def __init__(self, settings: EngineSettings, loader: Callable[[ModelSpec], Runtime]) -> None:
        self._settings = settings
        self._loader = loader
        self._loaded: dict[ModelSpec, Resident] = {}  # The longest unused comes first.
        self._loading: dict[ModelSpec, asyncio.Task[None]] = {}
        self._failures: dict[ModelSpec, str] = {}
        self._users: Counter[ModelSpec] = Counter()
        self._leaving: set[ModelSpec] = set()
        self._one_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def using(self, spec: ModelSpec) -> AsyncIterator[Resident]:
        deadline = time.monotonic() + _LOAD_WAIT
        while spec not in self._loaded or spec in self._leaving:
            await asyncio.wait([self.load(spec)], timeout=deadline - time.monotonic())
            if spec in self._failures:
                raise ApiError(502, "The model could not be loaded; the server's log says why")
            if spec in self._loading:
                raise overloaded("The model is loading", 2)
        resident = self._loaded[spec] = self._loaded.pop(spec)
        self._users[spec] += 1
        try:
            yield resident
        finally:
            self._users[spec] -= 1

    def load(self, spec: ModelSpec) -> asyncio.Task[None]:
        if spec not in self._loading:
            self._failures.pop(spec, None)
            self._loading[spec] = asyncio.create_task(self._load(spec))
        return self._loading[spec]

    def status(self, spec: ModelSpec) -> Status:
        if resident := self._loaded.get(spec):
            scheduler = resident.scheduler
            return Status("ready", len(scheduler.running), len(scheduler.queue))
        if spec in self._loading:
            return Status("loading")
        return Status("failed" if spec in self._failures else "unloaded")

    async def _load(self, spec: ModelSpec) -> None:
        try:
            async with self._one_at_a_time:
                await self._make_room(spec)
                self._loaded[spec] = await asyncio.to_thread(
                    lambda: Resident(spec, self._loader(spec), self._settings)
                )
                self._loaded[spec].time_when_idle()
        except Exception as error:
            self._failures[spec] = str(error)
            log.error("%s", error, exc_info=not isinstance(error, SetupError))
        finally:
            del self._loading[spec]

    async def _make_room(self, spec: ModelSpec) -> None:
        loaded = self._loaded
        while loaded and sum(s.memory for s in [*loaded, spec]) > self._settings.memory:
            victim = min(loaded, key=self._users.__getitem__)
            # It takes no new requests, or a busy model would keep the others out for ever.
            self._leaving.add(victim)
            while self._users[victim]:
                await asyncio.sleep(0.05)
            loaded.pop(victim).close()
            self._leaving.remove(victim)
