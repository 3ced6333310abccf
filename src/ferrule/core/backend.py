"""What the pipeline asks of whatever runs a model."""

from collections.abc import AsyncGenerator
from typing import Protocol

from msgspec import Struct

from ferrule.core.events import Event
from ferrule.core.request import Request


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


class Job(Struct):
    """A request that has passed every check that needs no tokenizer."""

    request: Request
    account: int
    answer: Shape | None = None
    arguments: dict[str, Shape] = {}
    """For each tool that may be called."""


class Violation(Struct):
    """Why an attempt's output was rejected."""

    text: str
    message: str
    path: list[str | int] = []
    keyword: str = ""
    tool: str | None = None
    """Whose arguments `text` is, if it is not the answer."""


class Prompt(Protocol):
    """A job that is ready to run."""

    @property
    def tokens(self) -> int: ...

    def generate(self, limit: int, violation: Violation | None) -> AsyncGenerator[Event, None]:
        """Make one attempt, informed by the last one's violation. Closing it stops the work."""


class Backend(Protocol):
    @property
    def context(self) -> int:
        """The most tokens that a prompt and its output may have together."""

    @property
    def reasons(self) -> bool: ...

    async def prepare(self, job: Job) -> Prompt: ...

    async def ready(self) -> bool: ...
