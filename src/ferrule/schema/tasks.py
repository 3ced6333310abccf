"""What the helper processes run."""

from functools import lru_cache
from typing import Any, Literal

from msgspec.structs import replace

from ferrule.core.backend import Shape, Violation
from ferrule.schema.compiler import CompiledSchema
from ferrule.schema.subset import define_missing, subset
from ferrule.schema.validator import Validator
from ferrule.schema.values import decode, encode

Use = Literal["answer", "arguments", "whole for subset", "reduced for subset"]

_validator = lru_cache(32)(Validator)


def shape(source: bytes, use: Use, most_bytes: int) -> Shape:
    if use in ("answer", "arguments"):
        return CompiledSchema(source, use == "arguments").shape
    define_missing(schema := decode(source))
    whole = CompiledSchema(encode(schema)).shape
    if use == "whole for subset":
        return whole
    reduced = CompiledSchema(encode(subset(schema, most_bytes))).shape
    return replace(reduced, source=whole.source, exact=False, reduced=reduced.source)


def report(source: bytes) -> dict[str, Any]:
    compiled = CompiledSchema(source)
    return {
        "exact": compiled.exact,
        "enforced_while_decoding": compiled.enforced,
        "checked_afterwards": compiled.checked_afterwards,
    }


def violation(source: bytes, text: str) -> Violation | None:
    return _validator(source).violation(text)
