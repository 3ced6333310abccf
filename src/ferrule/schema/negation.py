"""The pass that pushes `not` one level inwards."""

from collections.abc import Iterator

from ferrule.schema.drafts import BOUNDS
from ferrule.schema.values import ANYTHING, KINDS, NOTHING, NUMBERS, Node

_OPPOSITE = {"minimum": "exclusiveMaximum", "maximum": "exclusiveMinimum"}
_OPPOSITE |= {b: a for a, b in _OPPOSITE.items()}
_BOUNDED = {"Length": "string", "Items": "array", "Properties": "object"}
_APPLIES = {"pattern": {"string"}, "format": {"string"}, "multipleOf": NUMBERS}
_APPLIES |= {w: {"array"} for w in ("items", "uniqueItems", "unevaluatedItems")}
_APPLIES |= {w: {"object"} for w in ("patternProperties", "propertyNames", "unevaluatedProperties")}


def negate(node: Node) -> Node:
    """What breaks the node: a choice among the ways to break each keyword."""
    return {"anyOf": list(_breaches(node)), "path": node.get("path", "#"), "word": "not"}


def _only(kind: str, **keywords: object) -> Node:
    return {"kinds": frozenset({kind}), **keywords}


def _breaches(node: Node) -> Iterator[Node]:
    for word, value in node.items():
        if word == "kinds":
            yield {"kinds": KINDS - value}
        elif word in ("enum", "excluded"):
            yield {"excluded" if word == "enum" else "enum": value}
        elif word == "not":
            yield value
        elif word == "allOf":
            yield from ({"not": member} for member in value)
        elif word in ("anyOf", "oneOf"):
            yield {"allOf": [{"not": member} for member in value]}
            if word == "oneOf":
                yield from ({"allOf": [a, b]} for n, a in enumerate(value) for b in value[:n])
        elif word in _OPPOSITE:
            yield {"kinds": NUMBERS, _OPPOSITE[word]: value}
        elif word in BOUNDS:
            end, step = ("max", -1) if word.startswith("min") else ("min", 1)
            if value + step >= 0:
                yield _only(_BOUNDED[word[3:]], **{end + word[3:]: value + step})
        else:
            yield from _member_breaches(word, node)


def _member_breaches(word: str, node: Node) -> Iterator[Node]:
    value, loose = node[word], {"loose": "not", "path": node.get("path", "#")}
    if word == "required":
        yield from (_only("object", properties={key: NOTHING}) for key in value)
    elif word == "properties":
        for key, member in value.items():
            yield _only("object", required=[key], properties={key: {"not": member}})
    elif word == "prefixItems":
        for n, member in enumerate(value):
            yield _only("array", minItems=n + 1, prefixItems=[*[ANYTHING] * n, {"not": member}])
    elif word == "contains":
        yield _only("array", items={"not": value})
    elif value is ANYTHING:
        return
    elif word == "additionalProperties":
        yield _only("object", minProperties=1, **loose)
    elif word == "items" and "prefixItems" not in node:
        yield _only("array", contains={"not": value}, path=loose["path"])
    elif word in _APPLIES or word == "loose":
        yield {"kinds": frozenset(_APPLIES.get(word, KINDS)), **loose}
