"""What the pipeline asks of whatever runs a model."""

from collections.abc import AsyncGenerator
from typing import Literal, Protocol

from msgspec import Struct

from ferrule.core.events import Event
from ferrule.core.request import Message, Request, Tool


class Shape(Struct, frozen=True):
    """A compiled schema."""

    source: bytes
    """The caller's schema, against which an answer is validated."""
    steering: str
    """The schema that llguidance decodes with."""
    exact: bool
    """Whether all that `steering` admits is valid."""
    notes: str
    """The descriptions, as the model reads them."""
    keys: frozenset[str]
    """Every property name that the schema declares."""
    unique: frozenset[tuple[str | None, ...]]
    """The paths of arrays whose items must differ. None stands for any index."""
    reduced: bytes | None = None
    """What a model that knows few keywords is given instead of `source`."""


class Job(Struct):
    """A request that has passed every check that needs no tokenizer."""

    request: Request
    account: int
    answer: Shape | None = None
    arguments: dict[str, Shape] = {}
    """For each tool that may be called."""

    def asking_for(self, tool: Tool) -> list[Message]:
        """The messages, if a tool's arguments are to come as the answer."""
        lines = "Reply with JSON.", tool.description, self.arguments[tool.name].notes
        return self.request.noting("\n".join(filter(None, lines)))


class Violation(Struct):
    """Why an attempt's output was rejected."""

    text: str
    message: str
    path: list[str | int] = []
    keyword: str = ""
    tool: str | None = None
    """Whose arguments `text` is, if it is not the answer."""


class Prompt(Protocol):
    """A job that is ready to run. The defaults are those of a backend that decodes it itself."""

    @property
    def tokens(self) -> int:
        """Exact if it equals `most`, else an estimate."""

    @property
    def most(self) -> int:
        return self.tokens

    @property
    def obeys(self) -> bool:
        """Whether `tool_choice` is sure to hold, and calls to be well formed."""
        return True

    def trusted_with(self, shapes: list[Shape]) -> bool:
        """Whether its JSON is so likely to be valid that it may stream before it is checked."""
        return all(shape.exact for shape in shapes)

    async def measure(self) -> None:
        """Make `tokens` exact, if there is a way."""
        return

    def generate(self, limit: int, violation: Violation | None) -> AsyncGenerator[Event, None]:
        """Make one attempt, informed by the last one's violation. Closing it stops the work."""


class Status(Struct):
    state: Literal["ready", "unloaded", "loading", "starting", "failed", "unreachable"]
    running: int = 0
    waiting: int = 0
    replicas: dict[str, bool] = {}
    """Whether each is up."""

    @property
    def can_answer(self) -> bool:
        return self.state in ("ready", "unloaded")


class Backend(Protocol):
    @property
    def context(self) -> int | None:
        """The most tokens that a prompt and its output may have together, if that is known."""

    @property
    def reasons(self) -> bool: ...

    @property
    def sees(self) -> bool: ...

    async def prepare(self, job: Job) -> Prompt: ...

    async def status(self) -> Status: ...
