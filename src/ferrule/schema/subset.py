"""The reduced schema for models that understand few keywords."""

import re
from typing import Any

from ferrule.schema.drafts import subschemas
from ferrule.schema.values import Node, encode

_KEPT = {"type", "format", "title", "description", "nullable", "enum", "required", "default"}
_KEPT |= {"minItems", "maxItems", "minimum", "maximum", "minLength", "maxLength", "pattern"}
_LEVELS = 24


class _TooLarge(Exception):
    pass


def subset(schema: Any, most_bytes: int) -> Node:
    """Self-reference is expanded as deep as fits the size limit."""
    fitting: Node = {"type": "object"}
    for levels in range(_LEVELS + 1):
        try:
            reduced = _Reducer(schema, levels, most_bytes // 16).reduce(schema, ("#",))
        except (_TooLarge, RecursionError):
            break
        if len(encode(reduced)) > most_bytes:
            break
        if levels > 1 and reduced == fitting:
            break
        fitting = reduced
    return fitting


def define_missing(schema: Any) -> None:
    """Give each reference to an absent top-level definition one that takes any object."""
    pending = [schema]
    for member in pending:
        pending += [inner for inner, _ in subschemas(member)]
        reference = member.get("$ref") if isinstance(member, dict) else None
        found = re.fullmatch(r"#/(\$defs|definitions)/([^/~%]+)", str(reference))
        if found and isinstance(definitions := schema.setdefault(found[1], {}), dict):
            definitions.setdefault(found[2], {"type": "object"})


class _Reducer:
    def __init__(self, root: Any, levels: int, most_nodes: int) -> None:
        self._levels = levels
        self._left = most_nodes
        self._targets = {"#": root}
        for word in ("definitions", "$defs"):
            for name, member in (root.get(word, {}) if isinstance(root, dict) else {}).items():
                self._targets[f"#/{word}/{name}"] = member

    def reduce(self, schema: Any, within: tuple[str, ...]) -> Node:
        self._left -= 1
        if self._left < 0:
            raise _TooLarge
        if not isinstance(schema, dict):
            return {}
        parts = [self._inline(schema["$ref"], within)] if "$ref" in schema else []
        parts += [self.reduce(member, within) for member in schema.get("allOf", ())]
        own = {word: value for word, value in schema.items() if word in _KEPT}
        if "const" in schema:
            own["enum"] = [schema["const"]]
        if "properties" in schema:
            own["properties"] = {k: self.reduce(m, within) for k, m in schema["properties"].items()}
        if isinstance(schema.get("items"), dict):
            own["items"] = self.reduce(schema["items"], within)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            own["anyOf"] = [self.reduce(member, within) for member in choices]
        return _merged([*parts, own])

    def _inline(self, reference: str, within: tuple[str, ...]) -> Node:
        if reference not in self._targets or within.count(reference) >= self._levels:
            return {"type": "object"}
        return self.reduce(self._targets[reference], (*within, reference))


def _merged(parts: list[Node]) -> Node:
    merged: Node = {}
    for part in parts:
        united: Node = {}
        if "properties" in part:
            united["properties"] = merged.get("properties", {}) | part["properties"]
        if "required" in part:
            united["required"] = list(
                dict.fromkeys([*merged.get("required", ()), *part["required"]])
            )
        merged |= part | united
    return merged
