"""JSON values, with numbers that keep their precision."""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import msgspec

Node = dict[str, Any]
"""A schema. After `drafts.modernise`, `true` is `{}` and `false` is `NOTHING`."""

NOTHING: Node = {"kinds": frozenset()}
ANYTHING: Node = {}

# A number is an integer or a fraction, so that every set of kinds has a complement.
NUMBERS = frozenset({"integer", "fraction"})
KINDS = NUMBERS | {"null", "boolean", "string", "array", "object"}

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode

_KINDS = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}


def kind(value: Any) -> str:
    if isinstance(value, Decimal):
        return "integer" if value == value.to_integral_value() else "fraction"
    return _KINDS.get(type(value), "integer")


def identity(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((key, identity(member)) for key, member in value.items())
    if isinstance(value, list):
        return ("array", *map(identity, value))
    return ("boolean", value) if isinstance(value, bool) else value


def through_references(node: Node) -> Node:
    for _ in range(32):
        if node.keys() - {"path", "description"} != {"allOf"} or len(node["allOf"]) != 1:
            break
        node = node["allOf"][0]
    return node
