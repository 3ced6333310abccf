"""What the engine needs to know of a schema beside its grammar."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ferrule.schema.values import Node

Path = tuple[str | None, ...]
"""Property names, with None for any item of an array."""

_SENTENCE_END = re.compile(r"(?<=\w\w\.) (?=[A-Z])")
_MOST_PLACES = 20_000


def places(root: Node, sure: bool = False) -> Iterator[tuple[Path, Node]]:
    """Each node and where its value stands: once each, or with `sure` wherever it must hold."""
    pending: list[tuple[Path, Node]] = [((), root)]
    seen: set[int] = set()
    for _ in range(_MOST_PLACES):
        if not pending:
            return
        path, node = pending.pop()
        if len(path) > 8 if sure else id(node) in seen:
            continue
        seen.add(id(node))
        yield path, node
        words = ["allOf"] if sure else ["allOf", "anyOf", "oneOf", "prefixItems"]
        members = [(path, member) for word in words for member in node.get(word, ())]
        members += [((*path, key), member) for key, member in node.get("properties", {}).items()]
        if "items" in node and not (sure and "prefixItems" in node):
            members.append(((*path, None), node["items"]))
        if not sure:
            values = [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
            members += [(path, member) for member in values if member]
        pending += reversed(members)


def notes(root: Node) -> str:
    """The descriptions, as lines for the model to read. The grammar carries the rest."""
    lines = []
    for path, node in places(root):
        if isinstance(text := node.get("description"), str) and (text := " ".join(text.split())):
            name = ".".join(key for key in path if key is not None)
            lines.append(f'- "{name}": {text}' if name else text)
    return "\n".join(dict.fromkeys(lines))


@lru_cache(16)
def fitted(notes: str, room: int) -> str:
    """Notes within so many characters: the first sentence of each, and the outermost first."""
    lines = [_SENTENCE_END.split(line, 1)[0][:room] for line in notes.split("\n")]
    kept = set()
    for line in sorted(lines, key=lambda line: line.partition('": ')[0].count(".")):
        if (room := room - len(line) - 1) >= -1:
            kept.add(line)
    return "\n".join(line for line in lines if line in kept)


def declared_keys(root: Node) -> frozenset[str]:
    words = ("properties", "required")
    return frozenset(
        key for _, node in places(root) for word in words for key in node.get(word, ())
    )


def unique_arrays(root: Node) -> frozenset[Path]:
    if not any("uniqueItems" in node for _, node in places(root)):
        return frozenset()
    return frozenset(path for path, node in places(root, sure=True) if "uniqueItems" in node)
