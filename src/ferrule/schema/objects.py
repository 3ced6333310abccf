"""The pass that writes a case's objects for llguidance."""

from ferrule.schema.cases import Case
from ferrule.schema.guidance import Writer, complaint
from ferrule.schema.patterns import matches, translate
from ferrule.schema.scalars import Loosen, bounds
from ferrule.schema.values import ANYTHING, NOTHING, Node, through_references


class Objects:
    def __init__(self, write: Writer, in_place: Writer, careful: bool) -> None:
        """`write` may give a reference, and `in_place` never does."""
        self._write = write
        self._union = in_place
        self._careful = careful

    def of(self, case: Case, loosen: Loosen) -> list[Node]:
        if (counts := bounds(case, "Properties")) is None:
            return []
        case = self._with_names(_with_unevaluated(case, loosen), loosen)
        declared = (key for properties in case.all("properties") for key in properties)
        keys = dict.fromkeys([*case.order, *case.required, *declared])
        members = {key: self._write(case.member(key)) for key in keys}
        if any(members[key] is False for key in case.required):
            return []
        node = {"type": "object", "properties": members, "required": list(case.required)}
        node |= self._undeclared(case, members, loosen)
        if counts.get("maxProperties", len(case.required)) < len(case.required):
            return []
        if counts.get("minProperties", 0) <= len(case.required):
            counts.pop("minProperties", None)
        return self._counted(node, counts, loosen) if counts else [node]

    def _counted(self, node: Node, counts: Node, loosen: Loosen) -> list[Node]:
        """llguidance counts undeclared properties only, so few optional ones are spelt out."""
        members, required = node["properties"], node["required"]
        optional = [
            key for key, member in members.items() if key not in required and member is not False
        ]
        closed = node["additionalProperties"] is False and "patternProperties" not in node
        low, high = counts.get("minProperties", 0), counts.get("maxProperties", 2**31)
        if closed and low > len(required) + len(optional):
            return []
        if not low and closed and high >= len(required) + len(optional):
            return [node]
        outline = node | counts | {"properties": {k: m is not False for k, m in members.items()}}
        outline["additionalProperties"] = node["additionalProperties"] is not False
        if "patternProperties" in node:
            outline["patternProperties"] = {
                p: m is not False for p, m in node["patternProperties"].items()
            }
        if not complaint(outline):
            return [node | counts]
        if low == len(required) + 1 and 0 < len(optional) <= 24 and "maxProperties" not in counts:
            # One case for each property that may be the first of the optional ones.
            absent = [
                members | dict.fromkeys(optional[:n], False) for n in range(len(optional) + 1)
            ]
            firsts = [
                node | {"properties": m, "required": [*required, k]}
                for m, k in zip(absent, optional, strict=False)
            ]
            return firsts + self._counted(node | {"properties": absent[-1]}, counts, loosen)
        return self._give_up(node, counts, loosen)

    def _give_up(self, node: Node, counts: Node, loosen: Loosen) -> list[Node]:
        for word in counts:
            loosen(word)
        return [node]

    def _with_names(self, case: Case, loosen: Loosen) -> Case:
        """`propertyNames` becomes a closed list of names or of patterns."""
        if not (rules := case.all("propertyNames")):
            return case
        names = self._union([{"kinds": frozenset({"string"})}, *rules])
        closed: Node = {"additionalProperties": NOTHING}
        if isinstance(names, dict) and names.keys() == {"enum"}:
            closed["properties"] = dict.fromkeys(names["enum"], ANYTHING)
        elif isinstance(names, dict):
            lengths = f"^[\\s\\S]{{{names.get('minLength', 0)},{names.get('maxLength', '')}}}$"
            words = names.keys() - {"type"}
            if not (words <= {"pattern"} or words <= {"minLength", "maxLength"}):
                loosen("propertyNames")
            sources = [n["pattern"] for n in map(through_references, rules) if "pattern" in n]
            if not sources and not words & {"minLength", "maxLength"}:
                if words:
                    loosen("propertyNames")
                return case
            if "pattern" in words and not sources:
                loosen("propertyNames")
            closed["patternProperties"] = {sources[0] if sources else lengths: ANYTHING}
        return Case((*case.nodes, closed), case.kinds, None, case.required, case.order)

    def _undeclared(self, case: Case, members: Node, loosen: Loosen) -> Node:
        written: Node = {}
        circular = False
        groups = [node for node in case.nodes if node.get("patternProperties")]
        others = [n["additionalProperties"] for n in case.nodes if "additionalProperties" in n]
        for source in dict.fromkeys(p for node in groups for p in node["patternProperties"]):
            nodes = []
            for node in case.nodes:
                if source in (own := node.get("patternProperties", ())):
                    nodes.append(own[source])
                elif own:
                    loosen("patternProperties")
                elif "additionalProperties" in node:
                    nodes.append(node["additionalProperties"])
            pattern, exact = translate(source)
            value = written[pattern] = self._write(nodes)
            # llguidance merges a pattern's schema into each property that it matches.
            merged = isinstance(value, dict) and "$ref" in value
            circular |= merged and any(matches(source, key) for key in members)
            if not exact:
                loosen("patternProperties")
        rest = self._write(others)
        if not written:
            return {"additionalProperties": rest}
        if self._careful and (
            circular or complaint({"patternProperties": dict.fromkeys(written, True)})
        ):
            # The patterns overlap or cannot be compiled: any of their values will do for any.
            loosen("patternProperties")
            anything = "|".join(f"(?:{pattern})" for pattern in written)
            if circular or complaint({"patternProperties": {anything: True}}):
                return {"additionalProperties": {"anyOf": [*written.values(), rest]}}
            written = {anything: {"anyOf": list(written.values())}}
        return {"patternProperties": written, "additionalProperties": rest}


def _with_unevaluated(case: Case, loosen: Loosen) -> Case:
    """Where no choice decides what is evaluated, it is `additionalProperties` over the merge."""
    added = []
    for node in case.nodes:
        if "unevaluatedProperties" not in node:
            continue
        family = [node]
        for member in family:
            family += [m for m in member.get("allOf", ()) if not any(m is f for f in family)]
        if any(m.keys() & {"anyOf", "oneOf", "loose"} for m in family) or any(
            "unevaluatedProperties" in m for m in family[1:]
        ):
            loosen("unevaluatedProperties")
        elif not any("additionalProperties" in member for member in family):
            words = ("properties", "patternProperties")
            seen = {w: {k: ANYTHING for member in family for k in member.get(w, ())} for w in words}
            added.append(seen | {"additionalProperties": node["unevaluatedProperties"]})
    return Case((*case.nodes, *added), case.kinds, None, case.required, case.order)
