"""Small schemas and values over one small alphabet, so that they often meet."""

from hypothesis import strategies as st

KEYS = st.sampled_from(["a", "b", "c"])
SCALARS = st.sampled_from([None, True, False, 0, 1, 2, 7, -1, 1.5, "", "a", "b", "ab", "ba1"])
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=3), max_leaves=5
)
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
PATTERNS = st.sampled_from(["^a", "b$", r"\d", "^[ab]+$", "^(?!b)", r"\ba", "c|a"])
_COUNT, _NAMES = st.integers(0, 2), st.lists(KEYS, unique=True, max_size=2)


def _schemas(**keywords):
    pairs = st.one_of([st.tuples(st.just(word), value) for word, value in keywords.items()])
    return st.lists(pairs, min_size=1, max_size=3).map(dict)


_PLAIN = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True),
    "enum": st.lists(SCALARS, min_size=1, max_size=3, unique_by=repr),
    "const": SCALARS,
    "required": _NAMES,
    "pattern": PATTERNS,
    "uniqueItems": st.booleans(),
    "multipleOf": st.sampled_from([2, 0.5]),
    "dependentRequired": st.dictionaries(KEYS, _NAMES, max_size=2),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], _COUNT),
    **{end + what: _COUNT for end in ("min", "max") for what in ("Length", "Items", "Properties")},
}


def _nested(inner):
    single = ["not", "if", "then", "else", "items", "contains", "propertyNames"]
    return _schemas(
        **dict.fromkeys([*single, "additionalProperties", "unevaluatedProperties"], inner),
        **dict.fromkeys(
            ["allOf", "anyOf", "oneOf", "prefixItems"], st.lists(inner, min_size=1, max_size=3)
        ),
        **dict.fromkeys(
            ["properties", "dependentSchemas"], st.dictionaries(KEYS, inner, max_size=2)
        ),
        patternProperties=st.dictionaries(PATTERNS, inner, max_size=2),
        type=TYPES,
        required=_NAMES,
    )


_RECURSIVE = st.sampled_from(
    [{"items": {"$ref": "#"}}, {"properties": {"a": {"$ref": "#", "minItems": 1}}}]
)
SCHEMAS = st.recursive(_schemas(**_PLAIN) | st.booleans() | _RECURSIVE, _nested, max_leaves=6)
