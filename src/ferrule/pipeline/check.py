"""The output check: JSON that ends normally is valid."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.core.backend import Job, Prompt, Shape, Violation
from ferrule.core.errors import NO_RETRY, ApiError
from ferrule.core.events import (
    Arguments,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Progress,
    Started,
    Text,
    Usage,
)
from ferrule.pipeline.schemas import Schemas

ATTEMPTS = 3
SCHEMA_VIOLATION = "schema_violation"


def generate(job: Job, prompt: Prompt, limit: int, schemas: Schemas) -> AsyncGenerator[Event, None]:
    promise = _Promise(job, schemas)
    if not promise.shapes:
        return prompt.generate(limit, None)
    return _checked(promise, prompt, limit, job.request.stream)


class _Promise:
    """The schemas that a reply must meet, and the judging of one attempt's events."""

    def __init__(self, job: Job, schemas: Schemas) -> None:
        request = job.request
        self._schemas = schemas
        self._answer = job.answer if request.format and request.format.strict else None
        self._tools = {t.name: job.arguments[t.name] for t in request.callable_tools if t.strict}
        self.shapes = [shape for shape in (self._answer, *self._tools.values()) if shape]
        self.restart()

    def restart(self) -> None:
        self._shape: Shape | None = self._answer
        self._text: list[str] = []
        self._tool: str | None = None

    def covers(self, event: Event) -> bool:
        return isinstance(event, CallStart) or (isinstance(event, Text) and bool(self._answer))

    async def judge(self, event: Event) -> Violation | None:
        if isinstance(event, CallStart):
            self._shape, self._text = self._tools.get(event.name), []
            self._tool = event.name
        elif isinstance(event, Text | Arguments):
            self._text.append(event.text)
        elif isinstance(event, CallEnd) or (isinstance(event, Finish) and event.reason == "stop"):
            shape, self._shape = self._shape, None
            if shape and (found := await self._schemas.violation(shape, "".join(self._text))):
                return replace(found, tool=self._tool)
        return None


async def _checked(
    promise: _Promise, prompt: Prompt, limit: int, streamed: bool
) -> AsyncGenerator[Event, None]:
    live = streamed and all(shape.exact for shape in promise.shapes)
    violation: Violation | None = None
    first = Usage()
    spoke: int | None = None
    for attempt in range(1 if live else ATTEMPTS):
        promise.restart()
        held: list[Event] = []
        async with aclosing(prompt.generate(limit, violation)) as events:
            async for event in events:
                if isinstance(event, Progress | Finish):
                    # The caller pays for the prompt as first sent.
                    first = first if attempt else event.usage
                    event.usage = replace(event.usage, input=first.input, cached=first.cached)
                if violation := await promise.judge(event):
                    break
                if isinstance(event, Progress | Started):
                    if not attempt or isinstance(event, Progress):
                        yield event
                elif not live and (held or not streamed or promise.covers(event)):
                    held.append(event)
                elif spoke in (None, attempt) or isinstance(event, Finish):
                    # What precedes the JSON goes out at once, from one attempt only.
                    spoke = attempt
                    yield event
        if violation is None:
            for event in held:
                yield event
            return
    assert violation
    message = f"The answer does not match the schema: {violation.message}"
    details = {"failed_generation": violation.text}
    raise ApiError(502, message, SCHEMA_VIOLATION, None, details, NO_RETRY)
