"""Rounds of a model's calls and the server's searches, as one reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.config import SearchConfig
from ferrule.core.backend import Job
from ferrule.core.errors import ApiError
from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Event,
    Progress,
    Reasoning,
    Searched,
    Searching,
    Source,
    Started,
    Text,
    Usage,
)
from ferrule.core.reply import Reply, fold
from ferrule.core.request import Call, Message, Search
from ferrule.pipeline.check import generate
from ferrule.pipeline.metering import Meter
from ferrule.pipeline.schemas import Schemas
from ferrule.pipeline.search.citations import citations, shown
from ferrule.pipeline.search.providers import search
from ferrule.pipeline.sizing import fitting_limit
from ferrule.pipeline.tools import argument_shapes

ROUNDS = 10
_SEARCHES_A_ROUND = 5
_LEAST_ANSWER = 64
_WITHHELD = "There is no room for these results. Answer with what you have."


class _Query(Struct):
    query: str


class SearchLoop:
    """The output limit is shared by the rounds, and each round's prompt is paid for."""

    def __init__(
        self, job: Job, meter: Meter, limit: int, schemas: Schemas, config: SearchConfig
    ) -> None:
        self._job, self._meter, self._schemas, self._config = job, meter, schemas, config
        self._asked = job.request.search or Search()
        self._whole_limit = self._limit = limit
        self._spent = Usage()
        self._sources: list[Source] = []
        self._rounds = self._searches = 0
        self._closing = ""
        """The run of text that the reply ends with."""

    async def run(self) -> AsyncGenerator[Event, None]:
        while True:
            seen: list[Event] = []
            async with aclosing(self._round(seen)) as events:
                async for event in events:
                    yield event
            reply = fold(seen)
            self._spent += reply.finish.usage
            yield Progress(self._spent)
            # Beside a call of the caller's, whose result the model awaits, a search is of no use.
            names = {call.name for call in reply.calls}
            if reply.finish.reason != "tool_calls" or names != {self._asked.tool}:
                break
            self._closing, results = "", []
            for place, call in enumerate(reply.calls):
                yield (searching := Searching(call.id, _query(call)))
                results.append(await self._search(searching, place))
                yield results[-1]
            if not await self._continue(reply, results):
                reply.finish.reason = "length"
                break
        if self._closing:
            for cited in citations(self._closing, self._sources, bool(self._job.answer)):
                yield cited
        yield replace(reply.finish, usage=self._spent)

    async def _round(self, seen: list[Event]) -> AsyncGenerator[Event, None]:
        """What the caller is to see of one generation. `seen` gets all of it."""
        hidden = False
        source = generate(self._job, self._meter.prompt, self._limit, self._schemas)
        async with aclosing(source):
            async for event in source:
                if isinstance(event, Progress):
                    yield Progress(self._spent + event.usage)
                    continue
                seen.append(event)
                if isinstance(event, CallStart):
                    hidden = event.name == self._asked.tool
                if isinstance(event, Text | Reasoning):
                    self._closing = self._closing + event.text if isinstance(event, Text) else ""
                    yield event
                elif isinstance(event, CallStart | Arguments | CallEnd) and not hidden:
                    self._closing = ""
                    yield event
                elif isinstance(event, Started) and not self._rounds:
                    yield event

    async def _search(self, asked: Searching, place: int) -> Searched:
        if self._used_up or place >= _SEARCHES_A_ROUND:
            return Searched(asked.id, asked.query, [], "max_uses_exceeded")
        self._searches += 1
        found = await search(self._config, asked.query, self._asked)
        if isinstance(found, list):
            return Searched(asked.id, asked.query, found)
        return Searched(asked.id, asked.query, [], found)

    @property
    def _used_up(self) -> bool:
        return self._rounds == ROUNDS or self._searches == self._asked.most

    async def _continue(self, reply: Reply, results: list[Searched]) -> bool:
        """Prepare a round that may search again, else a last one with or without the results."""
        self._rounds += 1
        sources, texts = list(self._sources), []
        for found in results:
            texts.append(shown(found, len(sources)))
            sources += found.sources
        searching = [] if self._used_up else [True]
        for may_search in (*searching, False):
            if await self._try(await self._next_job(reply, texts, may_search), may_search):
                self._sources = sources
                return True
        withheld = await self._next_job(reply, [_WITHHELD] * len(results), False)
        return await self._try(withheld, False, at_any_rate=True)

    async def _try(self, job: Job, may_search: bool, at_any_rate: bool = False) -> bool:
        """Make the job the next round's, if the context and the hold have room for it."""
        meter, model = self._meter, self._meter.model
        if (left := self._whole_limit - self._spent.output) < 1:
            return False
        try:
            await (prompt := await model.backend.prepare(job)).measure()
            limit = fitting_limit(prompt, left, model.backend.context)
        except ApiError as error:
            if error.code == "context_length_exceeded":
                return False
            raise
        least, owed = min(left, _LEAST_ANSWER), model.cost(self._spent)
        if limit < least and not at_any_rate:
            return False
        if not await meter.cover(self._spent, prompt.most, limit):
            affordable = model.config.price.output_within(meter.claim.amount - owed, prompt.most)
            if may_search or (affordable < least and not at_any_rate):
                return False
            limit = min(limit, max(affordable, least))
        self._job, meter.prompt, self._limit = job, prompt, limit
        return True

    async def _next_job(self, reply: Reply, results: list[str], may_search: bool) -> Job:
        job, request, tool = self._job, self._job.request, self._asked.tool
        calls = [replace(call, id=f"call_{call.id}") for call in reply.calls]
        said = Message("assistant", request.prefill + reply.text, reply.reasoning, calls)
        answers = (Message("tool", r, call_id=c.id) for c, r in zip(calls, results, strict=True))
        messages = [*request.messages, said, *answers]
        request = replace(request, messages=messages, prefill="", forced_tool=None)
        request.tools = [t for t in request.tools if may_search or t.name != tool] or request.tools
        others = any(t.name != tool for t in request.tools)
        request.tool_choice = "auto" if may_search or others else "none"
        shapes = await argument_shapes(request.callable_tools, self._schemas)
        return replace(job, request=request, arguments=shapes)


def _query(call: Call) -> str:
    with suppress(ValueError):
        return msgspec.json.decode(call.arguments, type=_Query).query
    return ""
