"""Which of an object's declared keys may still come."""

from functools import lru_cache
from typing import Any

from ferrule.engine.decoding.scanner import Scan
from ferrule.schema.notes import Path
from ferrule.schema.values import Node, decode, encode

_document = lru_cache(64)(decode)


def due_keys(scan: Scan) -> tuple[tuple[bytes, ...], bool]:
    """Those of the object in hand, in order and quoted, and whether it also invites others."""
    assert scan.frame
    return _due(scan.guard.shape.steering, scan.frame.path, scan.frame.keys)


@lru_cache(1024)
def _due(steering: str, path: Path, written: tuple[str, ...]) -> tuple[tuple[bytes, ...], bool]:
    due: list[str] = []
    invites = False
    for node in _at(steering, path):
        names = [key for key, member in node.get("properties", {}).items() if member is not False]
        if node.get("type") == "object" and set(written) <= set(names):
            left = names[names.index(written[-1]) + 1 :] if written else names
            required = set(node["required"])
            due += left[: next((n + 1 for n, key in enumerate(left) if key in required), None)]
            is_map = "patternProperties" in node or isinstance(node["additionalProperties"], dict)
            invites |= is_map or not names
    return tuple(map(encode, dict.fromkeys(due))), invites


@lru_cache(1024)
def _at(steering: str, path: Path) -> list[Node]:
    """The options for the value at a path."""
    root = _document(steering)
    pending = (
        [m for n in _at(steering, path[:-1]) for m in _members(n, path[-1])] if path else [root]
    )
    found: dict[int, Node] = {}
    for node in pending:
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            pending += node.get("anyOf", ())
            pending += [root["$defs"][node["$ref"].rpartition("/")[2]]] if "$ref" in node else []
    return list(found.values())


def _members(node: Node, key: str | None) -> list[Any]:
    if key is None:
        return [*node.get("prefixItems", ()), node.get("items")]
    if key in node.get("properties", ()):
        return [node["properties"][key]]
    return [*node.get("patternProperties", {}).values(), node.get("additionalProperties")]
