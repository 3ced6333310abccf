"""Each pass keeps a schema's meaning, with the `jsonschema` package as the judge."""

import json
import re

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.schema.cases import Cases
from ferrule.schema.drafts import modernise
from ferrule.schema.negation import negate
from ferrule.schema.patterns import none_of, translate
from ferrule.schema.steering import Steering
from ferrule.schema.values import decode, encode
from tests.schema.strategies import PATTERNS, SCHEMAS, VALUES

SOME_VALUES = st.lists(VALUES, min_size=8, max_size=8)
TEXTS = st.text("ab1-^", max_size=3)


def valid(schema, value):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def node(schema):
    return modernise(decode(json.dumps(schema)), 2020)


def assert_means(nodes, judge, values):
    """What is written admits all that the judge does, and if it is exact then no more."""
    steering = Steering(Cases(), careful=False)
    written = json.loads(encode(steering.document(nodes)))
    for value in values:
        assert valid(written, value) >= judge(value), (written, value)
        assert steering.loose or valid(written, value) == judge(value), (written, value)


@settings(max_examples=400)
@given(SCHEMAS, SOME_VALUES)
def test_steering_means_what_the_schema_does(schema, values):
    assert_means([node(schema)], lambda value: valid(schema, value), values)


@settings(max_examples=200)
@given(SCHEMAS, SOME_VALUES)
def test_negation_gives_the_complement(schema, values):
    assert_means([negate(node(schema))], lambda value: not valid(schema, value), values)


@settings(max_examples=200)
@given(SCHEMAS, SCHEMAS, SOME_VALUES)
def test_cases_intersect(a, b, values):
    assert_means([node(a), node(b)], lambda value: valid(a, value) and valid(b, value), values)


@given(st.booleans(), SOME_VALUES)
def test_an_old_draft_keeps_its_meaning(flag, values):
    schema = {"minimum": 1, "exclusiveMinimum": flag, "dependencies": {"a": ["b"]}, "const": 5}
    schema |= {"items": [{"$ref": "#", "type": "null"}], "additionalItems": flag}
    assert_means([modernise(schema, 4)], jsonschema.Draft4Validator(schema).is_valid, values)


@given(PATTERNS, TEXTS)
def test_a_translated_pattern_admits_no_less(pattern, text):
    translated, exact = translate(pattern)
    before, after = (bool(re.search(p, text)) for p in (pattern, translated))
    assert after == before or (after and not exact)


@given(st.lists(TEXTS, min_size=1), TEXTS)
def test_none_of_matches_every_other_string(texts, text):
    assert bool(re.search(none_of(texts), text)) == (text not in texts)
