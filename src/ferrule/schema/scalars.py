"""The pass that writes a case's strings and numbers for llguidance."""

import re
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from typing import Any

from ferrule.schema.cases import Case
from ferrule.schema.patterns import FORMAT_OUTLINES, FORMATS, none_of, translate
from ferrule.schema.values import NUMBERS, Node, kind

Loosen = Callable[[str], None]
"""Notes that a keyword of the case in hand is left to the final validation."""

_CHECKED_FORMATS = {"idn-email", "idn-hostname", "iri", "iri-reference", "regex"}
_CHECKED_FORMATS |= {"relative-json-pointer", *FORMAT_OUTLINES}
_COUNTED_GROUP = re.compile(r"[+*]\)\{\d+,\d\d+\}")
_LONGEST_EXCLUDED = 100
_LIMITS: dict[str, Callable[[list[Any]], Any]] = {"minimum": max, "exclusiveMinimum": max}
_LIMITS |= {"maximum": min, "exclusiveMaximum": min}


def is_precise(value: Any) -> bool:
    """Whether it survives llguidance, which holds numbers as doubles."""
    if isinstance(value, dict | list):
        return all(map(is_precise, value.values() if isinstance(value, dict) else value))
    return kind(value) not in NUMBERS or (
        abs(value) <= 2**53 and Decimal(repr(float(value))) == value
    )


def bounds(case: Case, what: str) -> Node | None:
    """The tightest pair, such as `minItems` and `maxItems`. None if they cross."""
    low, high = max(case.all(f"min{what}"), default=0), min(case.all(f"max{what}"), default=None)
    if high is not None and low > high:
        return None
    return ({f"min{what}": low} if low else {}) | ({} if high is None else {f"max{what}": high})


def strings(case: Case, loosen: Loosen) -> list[Node]:
    if (lengths := bounds(case, "Length")) is None:
        return []
    patterns, formats = [], [f for f in dict.fromkeys(case.all("format")) if isinstance(f, str)]
    for source in dict.fromkeys(case.all("pattern")):
        pattern, exact = translate(source)
        # A counted group within a counted length has more states than llguidance's lexer allows.
        costly = "maxLength" in lengths and _COUNTED_GROUP.search(pattern)
        patterns += [] if costly else [pattern]
        if costly or not exact:
            loosen("pattern")
    if _CHECKED_FORMATS.intersection(formats):
        loosen("format")
        patterns += [FORMAT_OUTLINES[f] for f in formats if f in FORMAT_OUTLINES]
    excluded = [v for values in case.all("excluded") for v in values if isinstance(v, str)]
    if any(len(text) > _LONGEST_EXCLUDED for text in excluded):
        loosen("not")
    elif excluded:
        patterns.append(none_of(excluded))
    rules = [{"pattern": p} for p in patterns] + [{"format": f} for f in formats if f in FORMATS]
    return [_joined({"type": "string", **lengths}, rules)]


def numbers(case: Case, loosen: Loosen) -> list[Node]:
    if "integer" not in case.kinds:
        loosen("not")
    node: Node = {"type": "number" if "fraction" in case.kinds else "integer"}
    for word, tightest in _LIMITS.items():
        if values := case.all(word):
            if is_precise(limit := tightest(values)):
                node[word] = limit
            else:
                loosen(word)
    steps = list(dict.fromkeys(case.all("multipleOf")))
    holes = sorted({v for values in case.all("excluded") for v in values if kind(v) in NUMBERS})
    if not is_precise(holes + steps):
        loosen("multipleOf" if steps else "not")
        holes, steps = [], []
    stretches = (
        [
            {word: end}
            for word, end in zip(("exclusiveMinimum", "exclusiveMaximum"), ends, strict=True)
            if end is not None
        ]
        for ends in pairwise([None, *holes, None])
    )
    return [_joined(node, [{"multipleOf": step} for step in steps] + ends) for ends in stretches]


def _joined(node: Node, rules: list[Node]) -> Node:
    node = dict(node)
    for rule in rules:
        if rule.keys() & node.keys():
            node["allOf"] = [*node.get("allOf", []), rule]
        else:
            node |= rule
    return node
