"""What a reply must meet, and the judging of one attempt's events."""

import msgspec
from msgspec.structs import replace

from ferrule.core.backend import Job, Shape, Violation
from ferrule.core.events import Arguments, CallEnd, CallStart, Event, Finish, Text
from ferrule.pipeline.schemas import Schemas


class Promise:
    def __init__(self, job: Job, schemas: Schemas, obeyed: bool) -> None:
        """`obeyed` says that calls are sure to be well formed, and as `tool_choice` says."""
        request = job.request
        self._job = job
        self._schemas = schemas
        self._obeyed = obeyed
        self._must_call = request.tool_choice == "required"
        self._answer = job.answer if request.format and request.format.strict else None
        self._tools = {t.name: job.arguments[t.name] for t in request.callable_tools if t.strict}
        self.shapes = [shape for shape in (self._answer, *self._tools.values()) if shape]
        self.restart()

    def restart(self) -> None:
        self._text: list[str] = []
        self._tool: str | None = None

    def covers(self, event: Event) -> bool:
        answering = bool(self._answer) and not self._must_call
        return isinstance(event, CallStart) or (answering and isinstance(event, Text))

    def doubts(self, event: Event) -> bool:
        """Text where a call is due may turn out to be all that comes."""
        return self._must_call and isinstance(event, Text)

    def worth_saying(self, held: list[Event]) -> list[Event]:
        """In a JSON mode there are calls or the answer, never both."""
        mute = self._job.answer and (self._tool is not None or self._must_call)
        return [event for event in held if not isinstance(event, Text)] if mute else held

    async def judge(self, event: Event) -> Violation | None:
        if isinstance(event, Text | Arguments):
            self._text.append(event.text)
        elif isinstance(event, CallStart):
            self._tool, self._text = event.name, []
            if event.name not in self._job.arguments:
                allowed = ", ".join(self._job.arguments) or "none"
                return self._disobeys(f"it calls {event.name[:80]!r}; the tools allowed: {allowed}")
        elif isinstance(event, CallEnd):
            found = await self._arguments(self._tools.get(self._tool or ""))
            return found and replace(found, tool=self._tool)
        elif isinstance(event, Finish) and event.reason == "stop":
            if self._must_call:
                return self._disobeys(f"it must call a tool: {', '.join(self._job.arguments)}")
            if self._answer:
                return await self._schemas.violation(self._answer, "".join(self._text))
        return None

    async def _arguments(self, shape: Shape | None) -> Violation | None:
        text = "".join(self._text)
        if not self._obeyed:
            try:
                msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            except (ValueError, RecursionError) as error:
                return Violation(text, f"the arguments are not a JSON object: {error}")
        return await self._schemas.violation(shape, text) if shape else None

    def _disobeys(self, message: str) -> Violation:
        return Violation("".join(self._text), message, keyword="tool_choice")
