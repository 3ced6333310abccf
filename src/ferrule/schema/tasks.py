"""What the helper processes run."""

from functools import lru_cache

from ferrule.core.backend import Shape, Violation
from ferrule.schema.compiler import CompiledSchema
from ferrule.schema.validator import Validator

_validator = lru_cache(32)(Validator)


def shape(source: bytes, arguments: bool) -> Shape:
    return CompiledSchema(source, arguments).shape


def violation(source: bytes, text: str) -> Violation | None:
    return _validator(source).violation(text)
