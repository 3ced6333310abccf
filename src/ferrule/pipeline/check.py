"""The output check: JSON that ends normally is valid."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.core.backend import Job, Prompt, Violation
from ferrule.core.errors import NO_RETRY, ApiError
from ferrule.core.events import Event, Finish, Progress, Started, Text, Usage
from ferrule.pipeline.schemas import Schemas

ATTEMPTS = 3
SCHEMA_VIOLATION = "schema_violation"


async def checked(
    job: Job, prompt: Prompt, limit: int, schemas: Schemas
) -> AsyncGenerator[Event, None]:
    assert job.answer
    live = job.request.stream and job.answer.exact
    violation: Violation | None = None
    first: Usage | None = None
    for _ in range(1 if live else ATTEMPTS):
        held: list[Text] = []
        async with aclosing(prompt.generate(limit, violation)) as events:
            async for event in events:
                if isinstance(event, Progress | Finish):
                    # The caller pays for the prompt as first sent.
                    first = first if violation and first else event.usage
                    event.usage = replace(event.usage, input=first.input, cached=first.cached)
                if isinstance(event, Finish):
                    finish = event
                    continue
                if isinstance(event, Text):
                    held.append(event)
                if (
                    live
                    or isinstance(event, Progress)
                    or (isinstance(event, Started) and not violation)
                ):
                    yield event
        text = "".join(event.text for event in held)
        violation = None if finish.reason == "length" else await schemas.violation(job.answer, text)
        if violation is None:
            if not live and text:
                yield Text(text)
            yield finish
            return
    assert violation
    message = f"The answer does not match the schema: {violation.message}"
    details = {"failed_generation": violation.text}
    raise ApiError(502, message, SCHEMA_VIOLATION, None, details, NO_RETRY)
