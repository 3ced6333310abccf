"""The first pass: any draft becomes one small language, with every reference resolved.

The result is a graph of nodes. Beside the keywords of 2020-12, a node may have `kinds` for `type`,
`excluded` for values that it forbids, and `loose` for keywords that no grammar here expresses.
"""

from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from ferrule.schema.errors import SchemaError, pointer
from ferrule.schema.values import ANYTHING, KINDS, NOTHING, NUMBERS, Node

ONE = {"items", "additionalItems", "additionalProperties", "propertyNames", "contains", "not"}
ONE |= {"if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
LISTS = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
MAPS = {"properties", "patternProperties", "dependencies", "dependentSchemas"}
MAPS |= {"definitions", "$defs"}
BOUNDS = {f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")}
_KEPT = BOUNDS | {"enum", "multipleOf", "pattern", "format", "required", "description"}
_KEPT |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
ASSERTIONS = (_KEPT | ONE | LISTS | MAPS) - {"description", "definitions", "$defs"}
ASSERTIONS |= {"type", "const", "$ref", "uniqueItems", "dependentRequired", "nullable"}
_SINCE = {"const": 6, "contains": 6, "propertyNames": 6, "if": 7, "prefixItems": 2020}
_SINCE |= dict.fromkeys(["dependentRequired", "dependentSchemas", "minContains"], 2019)
_SINCE |= dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], 2019)


def subschemas(schema: Any, path: str = "#") -> list[tuple[Any, str]]:
    found: list[tuple[Any, str]] = []
    for word, value in schema.items() if isinstance(schema, dict) else ():
        if word in LISTS and isinstance(value, list):
            found += [(member, f"{path}/{word}/{n}") for n, member in enumerate(value)]
        elif word in MAPS and isinstance(value, dict):
            found += [(member, path + pointer([word, key])) for key, member in value.items()]
        elif word in ONE:
            found.append((value, f"{path}/{word}"))
    return found


def modernise(schema: Any, draft: int) -> Node:
    return _Moderniser(schema, draft).node(schema)


class _Moderniser:
    def __init__(self, root: Any, draft: int) -> None:
        self._draft = draft
        self._nodes: dict[int, Node] = {}
        self._places: dict[int, tuple[str, str]] = {}
        self._named: dict[str, Any] = {_BASE: root}
        self._index(root, _BASE, "#")

    def _index(self, schema: Any, base: str, path: str) -> None:
        if not isinstance(schema, dict):
            return
        name = schema.get("id" if self._draft == 4 else "$id")
        if isinstance(name, str) and (self._draft > 7 or "$ref" not in schema):
            base, anchor = urldefrag(_join(base, name))
            self._named.setdefault(f"{base}#{anchor}" if anchor else base, schema)
        for word in ("$anchor", "$dynamicAnchor"):
            if word in schema:
                self._named[f"{base}#{schema[word]}"] = schema
        self._places[id(schema)] = base, path
        for member, place in subschemas(schema, path):
            self._index(member, base, place)

    def node(self, schema: Any) -> Node:
        if not isinstance(schema, dict):
            return NOTHING if schema is False else ANYTHING
        if (node := self._nodes.get(id(schema))) is None:
            node = self._nodes[id(schema)] = {"path": self._places[id(schema)][1]}
            alone = self._draft <= 7 and "$ref" in schema
            for word in ["$ref", "description"] if alone else schema:
                if word in schema and self._draft >= _SINCE.get(word, 0):
                    self._translate(word, schema, node)
        return node

    def _translate(self, word: str, schema: Node, node: Node) -> None:
        value = schema[word]
        if word in ("exclusiveMinimum", "exclusiveMaximum") and isinstance(value, bool):
            if value and (bound := word.removeprefix("exclusive").lower()) in schema:
                node[word] = schema[bound]
        elif word in _KEPT:
            node[word] = int(min(value, 2**31)) if word in BOUNDS else value
        elif word == "type":
            names = {value} if isinstance(value, str) else set(value)
            node["kinds"] = KINDS & names | (NUMBERS if "number" in names else frozenset())
        elif word == "uniqueItems":
            node |= {word: True} if value else {}
        elif word in ("properties", "patternProperties"):
            node[word] = {key: self.node(member) for key, member in value.items()}
        elif word == "items" and isinstance(value, list):
            node["prefixItems"] = list(map(self.node, value))
            node["items"] = self.node(schema.get("additionalItems"))
        elif word in ("anyOf", "oneOf", "prefixItems"):
            node[word] = list(map(self.node, value))
        elif word == "contains":
            counted = self._draft > 7 and ("minContains" in schema or "maxContains" in schema)
            node |= {"loose": word} if counted else {word: self.node(value)}
        elif word in ONE - {"if", "then", "else", "additionalItems"}:
            node[word] = self.node(value)
        elif members := self._conjuncts(word, schema):
            node.setdefault("allOf", []).extend(members)

    def _conjuncts(self, word: str, schema: Node) -> list[Node]:
        value, (_, path) = schema[word], self._places[id(schema)]
        if word == "allOf":
            return list(map(self.node, value))
        if word == "$ref":
            return [self._target(value, schema)]
        if word == "const":
            return [{"enum": [value]}]
        if word in ("$dynamicRef", "$recursiveRef"):
            return [{"loose": word, "path": path}]
        if word == "if":
            test, then, otherwise = (self.node(schema.get(w)) for w in ("if", "then", "else"))
            return [_either(path, word, [test, then], [{"not": test}, otherwise])]
        if word in ("dependencies", "dependentRequired", "dependentSchemas"):
            return [
                _either(
                    path,
                    word,
                    [{"not": {"kinds": frozenset({"object"}), "required": [key]}}],
                    [
                        {"required": [key]},
                        {"required": need} if isinstance(need, list) else self.node(need),
                    ],
                )
                for key, need in value.items()
            ]
        return []

    def _target(self, reference: str, schema: Node) -> Node:
        base, path = self._places[id(schema)]
        document, fragment = urldefrag(_join(base, reference))
        steps = unquote(fragment).split("/")
        if (target := self._named.get(f"{document}#{steps[0]}" if steps[0] else document)) is None:
            # The validator has found it: it is a metaschema, or has an id in an unusual place.
            return {"loose": "$ref", "path": path}
        try:
            for step in steps[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, ValueError, TypeError):
            raise SchemaError(f"{reference} points at nothing", f"{path}/$ref") from None
        if id(target) not in self._places:
            self._index(target, document, f"#{fragment}")
        return self.node(target)


_BASE = "file:///schema"


def _join(base: str, reference: str) -> str:
    return base + reference if reference.startswith("#") else urljoin(base, reference)


def _either(path: str, word: str, *cases: list[Node]) -> Node:
    return {"anyOf": [{"allOf": case} for case in cases], "path": path, "word": word}
