"""The real grammar, sampler and text assembly under logits that behave badly."""

import json

import jsonschema
import numpy as np
import openai
import pytest

from tests.support.served import schema_format

ONE_STRING = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    "additionalProperties": False,
}


def answer(engine, schema, **fields):
    choice = engine.chat(response_format=schema_format(schema), **fields).choices[0]
    assert choice.finish_reason == "stop", choice.message.content
    value = json.loads(choice.message.content)
    jsonschema.validate(value, schema)
    return value


def streamed(engine, **fields):
    chunks = list(engine.chat(stream=True, **fields))
    return [c.choices[0].delta.content for c in chunks[1:-1]], chunks[-1].choices[0].finish_reason


def test_a_taste_for_whitespace_cannot_spend_the_limit(engine, puppet):
    puppet.prefers(bytes.isspace)
    assert answer(engine, ONE_STRING, max_tokens=400)["name"].strip() == ""


@pytest.mark.parametrize("schema", [{}, {"type": "number"}, ONE_STRING])
def test_a_taste_for_digits_cannot_spend_the_limit(engine, puppet, schema):
    puppet.prefers(bytes.isdigit)
    answer(engine, schema, max_tokens=400)


def test_a_schema_may_ask_for_a_number_past_the_bound(engine, puppet):
    puppet.prefers(bytes.isdigit)
    assert answer(engine, {"type": "string", "pattern": "^[0-9]{200}$"})


def test_a_number_never_reads_as_infinity(engine, puppet):
    puppet.says("1e999999")
    assert answer(engine, {"type": "number"}) < float("inf")


def test_no_key_comes_twice(engine, puppet):
    puppet.says('{"a":1,"a":2}')
    content = engine.chat(response_format={"type": "json_object"}).choices[0].message.content
    assert content.startswith('{"a":1,"a')
    assert content.count('"a"') == 1


@pytest.mark.parametrize("ending", [b"<|im_end|>", b"<|endoftext|>"])
def test_no_ending_token_cuts_an_object_in_half(engine, puppet, ending):
    puppet.prefers(lambda piece: piece == ending)
    assert engine.chat().choices[0].message.content == ""
    assert "name" in answer(engine, ONE_STRING)


def test_a_broken_pattern_is_refused_by_its_path(engine):
    schema = {"properties": {"code": {"type": "string", "pattern": "^(ab$"}}}
    with pytest.raises(openai.BadRequestError, match="#/properties/code/pattern"):
        engine.chat(response_format=schema_format(schema))


def test_an_unanchored_pattern_may_match_anywhere(engine, puppet):
    puppet.says('"ab7c"')
    assert answer(engine, {"type": "string", "pattern": "\\d"}) == "ab7c"


def test_forced_tokens_cost_no_step(engine, puppet):
    text = "a constant that would take many steps to sample"
    assert answer(engine, {"const": text}) == text
    assert len(puppet.batches) <= 3


def test_a_special_tokens_text_may_stand_in_a_constant(engine):
    assert answer(engine, {"const": "<tool_call><|im_end|>"}) == "<tool_call><|im_end|>"


def test_json_cut_by_the_limit_is_left_as_it_is(engine, puppet):
    puppet.says('{"name":"Ada Lovelace"}')
    reply = engine.chat(response_format=schema_format(ONE_STRING), max_tokens=9)
    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.completion_tokens == 9
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.choices[0].message.content)


def test_stop_strings_do_not_apply_inside_json(engine, puppet):
    puppet.says('{"name":"a=b"}')
    assert answer(engine, ONE_STRING, stop=["="]) == {"name": "a=b"}


@pytest.mark.parametrize("form", [{"type": "text"}, schema_format({"type": "string"})])
def test_characters_that_span_tokens_arrive_whole(engine, puppet, form):
    puppet.says('"🦔 and 龘"')
    deltas, _ = streamed(engine, response_format=form)
    assert "".join(deltas) == '"🦔 and 龘"'


@pytest.mark.parametrize(
    ("stop", "limit", "text", "reason"),
    [
        ("END", 99, "one ENTRY ", "stop"),
        (["two", "TRY"], 99, "one EN", "stop"),
        ("two!", 99, "one ENTRY END two", "stop"),
        ("END", 6, "one EN", "length"),
    ],
)
def test_a_stop_string_never_leaks_and_nothing_else_is_lost(
    engine, puppet, stop, limit, text, reason
):
    puppet.says("one ENTRY END two")
    deltas, finish = streamed(engine, stop=stop, max_tokens=limit)
    assert ("".join(deltas), finish) == (text, reason)
    assert engine.chat(stop=stop, max_tokens=limit).choices[0].message.content == text


def test_a_seed_repeats_a_sample(engine, puppet):
    puppet.prefers(bytes.isalpha)
    texts = [engine.chat(seed=s, max_tokens=20).choices[0].message.content for s in (1, 1, -2)]
    assert texts[0] == texts[1] != texts[2]


def test_penalties_discourage_repeats(engine, puppet):
    puppet.prefers(lambda piece: piece in (b"a", b"b", b"c"))
    fields = {"temperature": 0, "max_tokens": 4}
    assert engine.chat(**fields).choices[0].message.content == "aaaa"
    assert engine.chat(**fields, presence_penalty=1).choices[0].message.content == "abca"
    assert engine.chat(**fields, frequency_penalty=1).choices[0].message.content == "abca"


UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}


def test_a_repeated_item_is_taken_back_as_it_closes(engine, puppet):
    puppet.says('["x","y","x","z"]')
    reply = engine.chat(response_format=schema_format(UNIQUE))
    assert json.loads(reply.choices[0].message.content) == ["x", "y"]
    assert sum(spans[0].position == 0 for spans in puppet.batches) == 1
    assert reply.usage.completion_tokens <= len(reply.choices[0].message.content)


def test_an_array_that_must_go_on_gets_another_item(engine, puppet):
    puppet.prefers(lambda piece: piece == b"r")
    colours = {"enum": ["red", "green", "blue", "black", "white"]}
    assert len(answer(engine, UNIQUE | {"items": colours, "minItems": 4})) == 4


def test_a_retry_keeps_what_came_before_the_failed_value(engine, puppet):
    members = {"kept": {"type": "string"}, "code": {"type": "string", "pattern": "^(?!x$)[a-z]$"}}
    puppet.says('{"kept":"a long and right value","code":"x"}')
    schema = {"type": "object", "properties": members, "required": list(members)}
    asked, says = [], puppet.policy
    puppet.policy = lambda said: asked.append(said) or says(said)
    assert answer(engine, schema, temperature=0)["kept"] == "a long and right value"
    assert asked.count(b'{"kept":"a long') == 1


@pytest.mark.parametrize(
    ("script", "schema"),
    [
        ('"' + "over and " * 150, {"type": "string"}),
        ("[" + '"the same",' * 150, {"type": "array"}),
        ("[" + "".join(f'"a file {n}",' for n in range(99)), {"type": "array"}),
        ('{"name":"a"' + "".join(f',"k{n}":{n}' for n in range(99)), {"properties": {"name": {}}}),
    ],
    ids=["string", "array", "counting", "properties"],
)
def test_a_model_that_rambles_is_brought_to_an_end(engine, puppet, script, schema):
    puppet.says(script)
    answer(engine, schema, max_tokens=700)


def test_a_string_that_may_not_end_yet_leaves_its_loop(engine, puppet):
    puppet.prefers(lambda piece: piece == b"a")
    assert answer(engine, {"type": "string", "pattern": "^a+b$"}, max_tokens=200)


def test_a_model_that_keeps_looping_adds_nothing_optional(engine, puppet):
    puppet.says(json.dumps([f"{word} " * 40 for word in ("one", "two", "six", "ten")]))
    puppet.policy = lambda said, says=puppet.policy: (
        says(said)
        + 900 * (np.array([piece == b"," for piece in puppet.pieces]) & said.endswith(b'"'))
    )
    assert (
        len(answer(engine, {"type": "array", "items": {"pattern": "^[a-z ]+$", "type": "string"}}))
        == 2
    )


def test_nesting_that_the_schema_demands_goes_on(engine, puppet):
    puppet.prefers(lambda piece: piece == b"\n" or piece.startswith(b"]"))
    schema = {"const": 1}
    for _ in range(27):
        schema = {"type": "array", "items": schema, "minItems": 1, "maxItems": 1}
    assert answer(engine, schema, max_tokens=4000)


def test_descriptions_are_fitted_to_the_context(client, backend):
    backend.will(["{}"])
    text = "The first sentence. " + "More follows. " * 40
    inner = {"properties": {f"inner{n}": {"description": text} for n in range(400)}}
    client.chat(
        response_format=schema_format({"properties": {"a": inner, "z": {"description": text}}})
    )
    shown = backend.jobs[0].request.messages[0].text
    assert shown.endswith('- "z": The first sentence.')
    assert "a.inner0" in shown
    assert len(shown) < backend.context + 100


def test_nesting_without_end_is_stopped(engine, puppet):
    puppet.prefers(lambda piece: piece == b"[")
    answer(engine, {"type": "array", "items": {"$ref": "#"}}, max_tokens=100)


@pytest.mark.parametrize("value", ["0" * 200, {"name": "a"} | {f"k{n}": n for n in range(9)}])
def test_what_the_prompt_holds_is_never_cut(engine, puppet, value):
    puppet.says(text := json.dumps(value))
    assert answer(engine, {"properties": {"name": {}}}, text=f"Copy {text}") == value


OPTIONAL = {"type": "object", "properties": {"Name": {"type": "string"}}}


def test_a_declared_key_comes_before_an_invented_one(engine, puppet):
    puppet.says('{"in":"Ada"}')
    assert "Name" in answer(engine, OPTIONAL)
    assert answer(engine, OPTIONAL, text='Use the key "in".') == {"in": "Ada"}
    assert answer(engine, OPTIONAL | {"additionalProperties": {"type": "string"}}) == {"in": "Ada"}


def test_no_blank_stands_before_a_comma_that_the_schema_demands(engine, puppet):
    puppet.says('["a"\n]')
    form = schema_format({"type": "array", "minItems": 2})
    assert engine.chat(response_format=form).choices[0].message.content.startswith('["a",')


def test_counting_that_was_asked_for_goes_on(engine, puppet):
    puppet.says(json.dumps(names := [f"a file {n}" for n in range(10, 80)]))
    assert answer(engine, {"type": "array"}, text="Name 70 files.") == names


def test_a_looping_string_is_given_the_mark_that_lets_it_end(engine, puppet):
    puppet.prefers(lambda piece: piece in (b"a", b"!"))
    assert answer(engine, {"type": "string", "pattern": "^.+@.+$"}, max_tokens=300, temperature=0)
