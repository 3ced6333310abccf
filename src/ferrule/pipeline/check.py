"""The output check: JSON that ends normally is valid."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.core.backend import Job, Prompt, Violation
from ferrule.core.errors import NO_RETRY, ApiError
from ferrule.core.events import (
    Event,
    Finish,
    Progress,
    Started,
    Usage,
)
from ferrule.pipeline.promise import Promise
from ferrule.pipeline.schemas import Schemas

ATTEMPTS = 3
SCHEMA_VIOLATION = "schema_violation"


def generate(job: Job, prompt: Prompt, limit: int, schemas: Schemas) -> AsyncGenerator[Event, None]:
    if not job.request.format and not job.request.tools:
        return prompt.generate(limit, None)
    return _checked(Promise(job, schemas, prompt.obeys), prompt, limit, job.request.stream)


async def _checked(
    promise: Promise, prompt: Prompt, limit: int, streamed: bool
) -> AsyncGenerator[Event, None]:
    """An attempt can be made again for as long as nothing that the promise covers has gone out."""
    live = streamed and prompt.trusted_with(promise.shapes)
    violation: Violation | None = None
    first = Usage()
    spoke: int | None = None
    for attempt in range(ATTEMPTS):
        promise.restart()
        held: list[Event] = []
        committed = False
        async with aclosing(prompt.generate(limit, violation)) as events:
            async for event in events:
                if isinstance(event, Progress | Finish):
                    # The caller pays for the prompt as first sent.
                    first = first if attempt else event.usage
                    event.usage = replace(event.usage, input=first.input, cached=first.cached)
                if violation := await promise.judge(event):
                    if committed or prompt.obeys:
                        break
                    # The upstream's count of the first prompt comes last.
                    async for later in events:
                        if isinstance(later, Progress) and not attempt:
                            yield Progress(first := later.usage)
                    break
                if isinstance(event, Progress | Started):
                    if not attempt or isinstance(event, Progress):
                        yield event
                elif committed or (live and promise.covers(event)):
                    committed = True
                    for ready in (*promise.worth_saying(held), event):
                        yield ready
                    held.clear()
                elif held or not streamed or promise.covers(event) or promise.doubts(event):
                    held.append(event)
                elif spoke in (None, attempt) or isinstance(event, Finish):
                    # What precedes the JSON goes out at once, from one attempt only.
                    spoke = attempt
                    yield event
        if violation is None:
            for event in promise.worth_saying(held):
                yield event
            return
        if committed:
            break
    assert violation
    subject = "tool_choice" if violation.keyword == "tool_choice" else "the schema"
    message = f"The answer does not match {subject}: {violation.message}"
    details = {"failed_generation": violation.text}
    raise ApiError(502, message, SCHEMA_VIOLATION, None, details, NO_RETRY)
