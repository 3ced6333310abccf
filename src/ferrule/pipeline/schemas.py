"""Compiling and validating, in helper processes and within the limits."""

from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import LRUCache

from ferrule.config import Limits
from ferrule.core.backend import Shape, Violation
from ferrule.core.errors import invalid, too_large
from ferrule.core.isolation import HelperDied, Helpers
from ferrule.schema import SchemaError, tasks

T = TypeVar("T")

ANY_OBJECT = b'{"type":"object"}'

_CACHE_BYTES = 16 * 2**20


def _weight(shape: Shape) -> int:
    return min(_CACHE_BYTES, 512 + len(shape.source) + len(shape.steering) + len(shape.notes))


class Schemas:
    def __init__(self, helpers: Helpers, limits: Limits) -> None:
        self._helpers = helpers
        self.limits = limits
        self._shapes: LRUCache[tuple[bytes, tasks.Use], Shape] = LRUCache(_CACHE_BYTES, _weight)

    async def shape(self, source: bytes, param: str, use: tasks.Use = "answer") -> Shape:
        if shape := self._shapes.get((source, use)):
            return shape
        shape = await self._compile(param, tasks.shape, source, use, self.limits.schema_bytes)
        self._shapes[source, use] = shape
        return shape

    async def report(self, source: bytes) -> dict[str, Any]:
        return await self._compile("schema", tasks.report, source)

    async def _compile(self, param: str, task: Callable[..., T], source: bytes, *more: Any) -> T:
        most, seconds = self.limits.schema_bytes, self.limits.schema_seconds
        if len(source) > most:
            raise too_large(f"A schema is larger than {most} bytes", "schema_bytes")
        try:
            return await self._helpers.run(seconds, task, source, *more)
        except SchemaError as error:
            raise invalid(f"Invalid schema for {param} {error}", param) from None
        except TimeoutError:
            slow = f"A schema takes over {seconds:g} s to compile"
            raise too_large(slow, "schema_seconds") from None
        except HelperDied:
            raise invalid(f"The schema for {param} is too complex to compile", param) from None

    async def violation(self, shape: Shape, text: str) -> Violation | None:
        seconds = self.limits.schema_seconds
        try:
            return await self._helpers.run(seconds, tasks.violation, shape.source, text)
        except (TimeoutError, HelperDied):
            return Violation(text, f"it could not be validated within {seconds:g} s")
