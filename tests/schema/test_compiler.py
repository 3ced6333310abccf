import asyncio
import json
import lzma
from decimal import Decimal

import pytest
from llguidance import LLMatcher, LLTokenizer

from ferrule.config import Limits
from ferrule.core.isolation import Helpers
from ferrule.pipeline import schemas
from ferrule.schema import SchemaError, compile_schema
from ferrule.schema.subset import subset
from tests.support.command import ferrule
from tests.support.wire import data_file

BYTES = LLTokenizer("byte")


def decodes(compiled, value):
    matcher = LLMatcher(BYTES, compiled.grammar, log_level=0)
    return matcher.consume_tokens(list(json.dumps(value).encode())) and matcher.is_accepting()


def tagged(tag, field):
    return {"properties": {"kind": {"const": tag}, field: {}}, "required": ["kind", field]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, None, 1),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        (
            {"type": "object", "oneOf": [tagged("a", "x"), tagged("b", "y")]},
            {"kind": "b", "y": 1},
            {"kind": "a", "y": 1},
        ),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"a": 1, "b": 1}),
        ({"type": "string", "not": {"enum": ["no", "none"]}}, "non", "none"),
        ({"if": {"type": "string"}, "then": {"minLength": 2}, "else": {"const": 1}}, "ab", "a"),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({"propertyNames": {"pattern": "^x"}}, {"xa": 1}, {"a": 1}),
        ({"items": {"enum": [1, 2, 3]}, "uniqueItems": True}, [3, 1], [3, 3]),
        ({"pattern": r"^[\w-.]\/{\u0041$"}, "-/{A", "é/{A"),
        (
            {"properties": {"a": {"$ref": "#", "required": ["b"]}, "b": {}}},
            {"a": {"b": 1}},
            {"a": {}},
        ),
        ({"x-guidance": {"lenient": True, "item_separator": ";"}, "type": "array"}, [1, 2], 1),
    ],
)
def test_a_rewrite_is_exact(schema, good, bad):
    compiled = compile_schema(schema)
    assert compiled.exact
    assert (decodes(compiled, good), compiled.is_valid(good)) == (True, True)
    assert (decodes(compiled, bad), compiled.is_valid(bad)) == (False, False)


def test_only_the_hard_spot_is_loosened():
    compiled = compile_schema({"properties": {"a": {"pattern": "^(?!x)[a-z]$"}}})
    assert compiled.checked_afterwards == ["#/properties/a/pattern"]
    assert [decodes(compiled, {"a": text}) for text in "yx1"] == [True, True, False]
    assert not compiled.is_valid({"a": "x"})


def test_declared_order_survives_a_merge():
    compiled = compile_schema({"allOf": [tagged("a", "z")], "properties": {"b": {}}})
    assert decodes(compiled, {"kind": "a", "z": 1, "b": 2})
    assert not decodes(compiled, {"b": 2, "kind": "a", "z": 1})


def test_numbers_keep_their_precision():
    compiled = compile_schema({"const": 2**53 + 1})
    assert (decodes(compiled, 2**53 + 1), compiled.is_valid(2**53)) == (True, False)
    assert compile_schema({"multipleOf": Decimal("0.01")}).is_valid(19.99)


@pytest.mark.parametrize("reference", ["http://127.0.0.1:1/a", "#/$defs/missing"])
def test_a_reference_that_cannot_be_followed_is_refused_by_its_path(reference):
    with pytest.raises(SchemaError, match=r"#/properties/a/\$ref"):
        compile_schema({"properties": {"a": {"$ref": reference}}})


def test_a_malformed_keyword_that_no_metaschema_reaches_is_refused():
    with pytest.raises(SchemaError, match="wrong form"):
        compile_schema(
            {
                "properties": {
                    "b": {
                        "$schema": "http://json-schema.org/draft-07/schema#",
                        "$id": "b",
                        "dependentRequired": {"a": {"type": "null"}},
                    }
                }
            }
        )


def test_the_official_suites_labels_all_hold():
    with lzma.open(data_file("json-schema-suite.jsonl.xz")) as lines:
        for case in map(json.loads, lines):
            try:
                judge = compile_schema(case["schema"]).is_valid
            except SchemaError:
                assert not any(test["valid"] for test in case["tests"]), case["name"]
            else:
                assert all(judge(t["data"]) == t["valid"] for t in case["tests"]), case["name"]


def test_subset_keeps_merges_and_drops():
    schema = {
        "$defs": {"A": {"type": "string", "maxLength": 5, "not": {}}},
        "allOf": [tagged("a", "x"), {"properties": {"y": {"$ref": "#/$defs/A", "maxLength": 2}}}],
        "oneOf": [{"$ref": "#/$defs/Missing"}],
        "required": ["y"],
    }
    assert subset(schema, 2**20) == {
        "properties": {"kind": {"enum": ["a"]}, "x": {}, "y": {"type": "string", "maxLength": 2}},
        "required": ["kind", "x", "y"],
        "anyOf": [{"type": "object"}],
    }


def test_subset_expands_self_reference_as_far_as_fits():
    assert json.dumps(subset({"items": {"$ref": "#"}}, 2**20)).count("items") == 24
    branching = subset({"properties": {key: {"$ref": "#"} for key in "ab"}}, 2**14)
    assert 2**12 < len(json.dumps(branching, separators=(",", ":"))) <= 2**14


def test_thousands_of_schemas_fit_a_bounded_cache(monkeypatch):
    monkeypatch.setattr(schemas, "_CACHE_BYTES", 2**16)

    async def scenario():
        cache = schemas.Schemas(helpers := Helpers(), Limits())
        for number in range(2000):
            await cache.shape(b'{"const": %d}' % number, "schema")
        await helpers.close()
        return len(cache._shapes)

    assert 50 < asyncio.run(scenario()) <= 128


def test_check_tells_what_is_enforced_when(tmp_path):
    (file := tmp_path / "s.json").write_text('\ufeff{"type": "array",\r\n"uniqueItems": true}')
    assert json.loads(ferrule("schema", "check", file, "--json").stdout) == {
        "exact": False,
        "enforced_while_decoding": ["type"],
        "checked_afterwards": ["#/uniqueItems"],
    }


def test_a_malformed_keyword_outside_the_metaschemas_reach_is_refused(client):
    schema = {
        "type": "string",
        "extra": {"required": [{}]},
        "properties": {"a": {"$ref": "#/extra"}},
    }
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert client.post(response_format=form).status_code == 400
