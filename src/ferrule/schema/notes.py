"""A schema's descriptions, as lines for the model to read. The grammar carries the rest."""

from collections.abc import Iterator
from typing import Any


def notes(schema: Any) -> str:
    return "\n".join(dict.fromkeys(_lines(schema, "")))


def _lines(schema: Any, name: str) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if isinstance(description := schema.get("description"), str) and description.strip():
        yield f'- "{name}": {description.strip()}' if name else description.strip()
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            for key, member in value.items():
                yield from _lines(member, f"{name}.{key}" if name else key)
        elif keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"):
            for member in value if isinstance(value, list) else [value]:
                yield from _lines(member, name)
