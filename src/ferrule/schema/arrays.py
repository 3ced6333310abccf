"""The pass that writes a case's arrays for llguidance."""

from itertools import permutations

from ferrule.schema.cases import Case
from ferrule.schema.guidance import Writer
from ferrule.schema.scalars import Loosen, bounds
from ferrule.schema.values import Node

_MOST_PERMUTED = 4


def arrays(case: Case, loosen: Loosen, write: Writer) -> list[Node]:
    if (counts := bounds(case, "Items")) is None:
        return []
    length = max(map(len, case.all("prefixItems")), default=0)
    *prefix, rest = (write(_item(case, n)) for n in range(length + 1))
    if case.all("contains"):
        counts["minItems"] = counts.get("minItems", 1)
    if False in (slots := [*prefix, rest]):
        prefix, rest = slots[: slots.index(False)], False
        counts["maxItems"] = min(counts.get("maxItems", len(prefix)), len(prefix))
    low, high = counts.get("minItems", 0), counts.get("maxItems", 2**31)
    if low > high:
        return []
    for word in ("contains", "unevaluatedItems"):
        if case.all(word):
            loosen(word)
    if case.all("uniqueItems") and high > 1:
        values = rest.get("enum") if isinstance(rest, dict) and len(rest) == 1 else None
        if values and not prefix and len(values) <= _MOST_PERMUTED:
            sizes = range(low, min(high, len(values)) + 1)
            lists = [list(some) for size in sizes for some in permutations(values, size)]
            return [{"enum": lists}] if lists else []
        loosen("uniqueItems")
    return [
        {"type": "array", **counts, "items": rest} | ({"prefixItems": prefix} if prefix else {})
    ]


def _item(case: Case, place: int) -> list[Node]:
    own = (
        n["prefixItems"][place] if place < len(n.get("prefixItems", ())) else n.get("items")
        for n in case.nodes
    )
    return [node for node in own if node is not None]
