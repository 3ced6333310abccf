"""The last pass: from cases to a schema with only the keywords that llguidance enforces."""

from functools import partial
from typing import Any

from ferrule.schema.arrays import arrays
from ferrule.schema.cases import Case, Cases
from ferrule.schema.guidance import Written, complaint
from ferrule.schema.objects import Objects
from ferrule.schema.scalars import Loosen, is_precise, numbers, strings
from ferrule.schema.values import ANYTHING, NUMBERS, Node, encode, kind, through_references

_PLAIN = {"kinds", "enum", "excluded", "path", "description", "allOf", "anyOf", "oneOf", "not"}


class Steering:
    """With `careful`, each spot is tried on llguidance, and loosened until it passes."""

    def __init__(self, cases: Cases, careful: bool) -> None:
        self.loose: dict[tuple[str, str], None] = {}
        """The path and keyword of each thing left to the final validation."""
        self._cases = cases
        self._careful = careful
        self._written: dict[tuple[int, ...], tuple[list[Node], Written]] = {}
        self._definitions: Node = {}
        self._objects = Objects(self._write, self._union, careful)

    def document(self, nodes: list[Node]) -> Written:
        root = self._union(nodes)
        if root is False:
            return False
        return (root if isinstance(root, dict) else {}) | (
            {"$defs": self._definitions} if self._definitions else {}
        )

    def _write(self, nodes: list[Node]) -> Written:
        nodes = list(
            {id(n): n for n in map(through_references, nodes) if n is not ANYTHING}.values()
        )
        key = tuple(map(id, nodes))
        if key not in self._written:
            reference = {"$ref": f"#/$defs/{(name := str(len(self._written)))}"}
            self._written[key] = nodes, reference
            written = self._union(nodes)
            if isinstance(written, dict) and written.keys() & {
                "anyOf",
                "properties",
                "items",
                "prefixItems",
            }:
                self._definitions[name] = written
            else:
                if written is False:  # One of its own members may have referred to it.
                    self._definitions[name] = {"enum": [None]}
                self._written[key] = nodes, written
        return self._written[key][1]

    def _union(self, nodes: list[Node]) -> Written:
        options: dict[bytes, Node] = {}
        for case in self._cases.of(nodes):
            if not case.nodes:
                return True
            options |= {encode(option): option for option in self._options(case)}
        found = list(options.values())
        if len(found) > 1 and all(option.keys() == {"enum"} for option in found):
            return {"enum": [value for option in found for value in option["enum"]]}
        return {"anyOf": found} if len(found) > 1 else found[0] if found else False

    def _options(self, case: Case) -> list[Node]:
        loosen = partial(self._loosen, case)
        for node in case.nodes:
            if "loose" in node:
                self.loose[node.get("path", "#"), node["loose"]] = None
        if case.enum is not None:
            values = list(case.enum.values())
            if not is_precise(values):
                loosen("enum")
            elif all(node.keys() <= _PLAIN for node in case.nodes):
                return [{"enum": values}]
            else:
                by_kind = ([v for v in values if kind(v) == k] for k in sorted(case.kinds))
                return [o for some in by_kind for o in self._listed(case, some, loosen)]
        return [option for k in _kinds(case) for option in self._of_kind(k, case, loosen)]

    def _listed(self, case: Case, values: list[Any], loosen: Loosen) -> list[Node]:
        """The values of one kind that meet the case's other keywords."""
        found = []
        for rule in self._of_kind(kind(values[0]), case, loosen):
            if rule.keys() == {"type"}:
                return [{"enum": values}]
            if isinstance(values[0], dict | list):
                loosen("enum")
                return [{"enum": values}]
            found += self._tried({"allOf": [rule, {"enum": values}]}, loosen, always=True)
        return found

    def _of_kind(self, name: str, case: Case, loosen: Loosen) -> list[Node]:
        excluded = [v for values in case.all("excluded") for v in values if kind(v) == name]
        if name in ("null", "boolean"):
            left = [v for v in ([None] if name == "null" else [True, False]) if v not in excluded]
            return [{"enum": left} if excluded else {"type": name}] if left else []
        if name == "string" or name in NUMBERS:
            options = (strings if name == "string" else numbers)(case, loosen)
            return [tried for option in options for tried in self._tried(option, loosen)]
        if excluded:
            loosen("not")
        if name == "array":
            return arrays(case, loosen, self._write)
        return self._objects.of(case, loosen)

    def _tried(self, option: Node, loosen: Loosen, always: bool = False) -> list[Node]:
        if (
            not (self._careful or always)
            or option.keys() == {"type"}
            or not (why := complaint(option))
        ):
            return [option]
        if "nsatisfiable" in why:
            return []
        words = [word for word in reversed(option) if word != "type"]
        without = [{k: v for k, v in option.items() if k != word} for word in words]
        place = next((n for n, rest in enumerate(without) if not complaint(rest)), 0)
        loosen(words[place])
        return self._tried(without[place], loosen)

    def _loosen(self, case: Case, word: str) -> None:
        having = [node for node in case.nodes if word in node] or case.nodes
        self.loose[next((node["path"] for node in having if "path" in node), "#"), word] = None


def _kinds(case: Case) -> list[str]:
    """One name stands for both kinds of number."""
    return sorted(case.kinds - ({"fraction"} if case.kinds >= NUMBERS else set()))
