"""The pass that removes `allOf`, `anyOf`, `oneOf` and `not` from one level of a schema.

What is left is a list of cases, of which a value must meet one. Members stay unexpanded, so
recursion costs nothing until it is reached.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from ferrule.schema.negation import negate
from ferrule.schema.patterns import matches
from ferrule.schema.values import ANYTHING, KINDS, Node, identity, kind

_MOST_CASES = 48
_COMBINING = {"allOf", "anyOf", "oneOf", "not"}
_IDLE = _COMBINING | {"path", "word", "description"}


@dataclass(frozen=True, slots=True)
class Case:
    """Nodes whose plain keywords all hold."""

    nodes: tuple[Node, ...] = ()
    kinds: frozenset[str] = KINDS
    enum: dict[Hashable, Any] | None = None
    required: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    """The declared properties, as they stand in the document."""

    def all(self, word: str) -> list[Any]:
        return [node[word] for node in self.nodes if word in node]

    def member(self, key: str) -> list[Node]:
        """The schemas that a property's value must meet."""
        found: list[Node] = []
        for node in self.nodes:
            own = [node["properties"][key]] if key in node.get("properties", ()) else []
            if "patternProperties" in node:
                own += [m for p, m in node["patternProperties"].items() if matches(p, key)]
            found += own or (
                [node["additionalProperties"]] if "additionalProperties" in node else []
            )
        return found


class Cases:
    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], tuple[list[Node], list[Case]]] = {}
        self._negations: dict[int, tuple[Node, Node]] = {}
        self._open: list[int] = []
        self._looking = 0
        self._negating = 0

    def of(self, nodes: list[Node]) -> list[Case]:
        key = tuple(map(id, nodes))
        if key not in self._known:
            # While it is being worked out, a schema that contains itself is taken to be possible.
            self._known[key] = nodes, [Case()]
            outer, self._open, self._negating = (self._open, self._negating), [], 0
            try:
                cases = self._all([Case()], nodes)
            finally:
                self._open, self._negating = outer
                del self._known[key]
            self._known[key] = nodes, cases
        return self._known[key][1]

    def _all(self, cases: list[Case], nodes: Iterable[Node]) -> list[Case]:
        for node in nodes:
            cases = self._apply(cases, node)
        return cases

    def _apply(self, cases: list[Case], node: Node) -> list[Case]:
        if not cases or node is ANYTHING:
            return cases
        if id(node) in self._open:
            return self._loosened(cases, node, "$ref")
        self._open.append(id(node))
        try:
            if not node.keys() <= _IDLE:
                cases = [met for case in cases if (met := self._meet(case, node))]
            for word in node:
                if word == "properties" and not self._negating:
                    cases = [replace(case, order=(*case.order, *node[word])) for case in cases]
                elif word in _COMBINING:
                    cases = self._combine(cases, word, node)
            return cases
        finally:
            self._open.pop()

    def _combine(self, cases: list[Case], word: str, node: Node) -> list[Case]:
        if word == "allOf":
            return self._all(cases, node[word])
        if word == "not":
            return self._without(cases, node[word])
        choices = [self._apply(cases, member) for member in node[word]]
        plain = [case for choice in choices for case in choice]
        most = max(_MOST_CASES, len(cases), 4 * len(node[word]) * (not self._negating))
        if len(plain) > most and len(cases) > 1:
            return self._loosened(cases, node, node.get("word", word))
        return plain if word == "anyOf" else self._exclusive(choices, node)

    def _exclusive(self, choices: list[list[Case]], node: Node) -> list[Case]:
        found: list[Case] = []
        for place, choice in enumerate(choices):
            rivals = [m for n, m in enumerate(node["oneOf"]) if n != place and choices[n]]
            alone = choice
            for rival in rivals:
                fewer = self._without(alone, rival)
                fits = len(fewer) <= max(len(alone), _MOST_CASES // len(choices))
                alone = fewer if fits else self._loosened(alone, node, "oneOf")
            found += alone
        return found

    def _without(self, cases: list[Case], node: Node) -> list[Case]:
        if id(node) not in self._negations:
            self._negations[id(node)] = node, negate(node)
        found: list[Case] = []
        self._negating += 1
        try:
            for case in cases:
                if not self._apply([case], node):
                    found.append(case)
                    continue
                rest = self._apply([case], self._negations[id(node)][1])
                # A loose case admits about as much as all the others together.
                vague = [c for c in rest if len(c.all("loose")) > len(case.all("loose"))]
                whole = (
                    vague and vague[0].kinds == case.kinds and vague[0].required == case.required
                )
                found += self._loosened([case], node, "not") if whole else rest
        finally:
            self._negating -= 1
        return (
            found
            if len(found) <= max(_MOST_CASES, len(cases))
            else self._loosened(cases, node, "not")
        )

    def _loosened(self, cases: list[Case], node: Node, word: str) -> list[Case]:
        mark = {"loose": word, "path": node.get("path", "#")}
        return [replace(case, nodes=(*case.nodes, mark)) for case in cases]

    def _meet(self, case: Case, node: Node) -> Case | None:
        """The case with the node's plain keywords, or None if plainly nothing meets both."""
        kinds, enum = case.kinds & node.get("kinds", KINDS), case.enum
        if not kinds:
            return None
        if "enum" in node:
            listed = {identity(value): value for value in node["enum"]}
            enum = listed if enum is None else {k: v for k, v in enum.items() if k in listed}
        required = tuple(dict.fromkeys([*case.required, *node.get("required", ())]))
        met = Case((*case.nodes, node), kinds, enum, required, case.order)
        if "object" in kinds and case.nodes and self._lacks_a_member(met):
            kinds -= {"object"}
        if enum is not None:
            excluded = {identity(value) for values in met.all("excluded") for value in values}
            enum = {k: v for k, v in enum.items() if kind(v) in kinds and k not in excluded}
            kinds = frozenset(map(kind, enum.values()))
        return Case(met.nodes, kinds, enum, required, case.order) if kinds else None

    def _lacks_a_member(self, case: Case) -> bool:
        """Whether some required property can have no value, as when a discriminator differs."""
        if self._looking > 2:
            return False
        self._looking += 1
        try:
            members = (case.member(key) for key in case.required)
            return any(nodes and not self.of(nodes) for nodes in members)
        finally:
            self._looking -= 1
