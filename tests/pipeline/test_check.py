import openai
import pytest

from tests.support.scripted import call
from tests.support.served import schema_format

EXACT = {"type": "array", "items": {"type": "integer"}}
LOOSE = EXACT | {"uniqueItems": True}
REPEATS, GOOD = ["[1,", "1", "]"], ["[1,", "2]"]


@pytest.mark.parametrize("stream", [False, True])
def test_an_invalid_answer_is_tried_again_and_only_the_last_is_paid(client, backend, stream):
    backend.will(REPEATS, REPEATS, GOOD)
    reply = client.chat(response_format=schema_format(LOOSE), stream=stream)
    pieces = [c.choices[0].delta for c in reply] if stream else [reply.choices[0].message]
    assert "".join(piece.content or "" for piece in pieces) == "[1,2]"
    assert [v and v.keyword for v in backend.violations] == [None, "uniqueItems", "uniqueItems"]
    assert [charge["cost"] for charge in client.charges()] == [1 + 2]


def test_three_invalid_answers_are_a_paid_502(client, backend):
    backend.will(['{"a":', "[1,1]}"])
    reply = client.post(response_format=schema_format({"properties": {"a": LOOSE}}))
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (502, "schema_violation")
    assert "`uniqueItems` fails at /a" in error["message"]
    assert error["details"]["failed_generation"] == '{"a":[1,1]}'
    assert reply.headers["x-should-retry"] == "false"
    assert len(backend.violations) == 3
    assert [charge["cost"] for charge in client.charges()] == [1 + 2]


def test_a_live_stream_that_proves_invalid_ends_in_an_error(client, backend):
    backend.will(["[", '"a"]'])
    stream = client.chat(response_format=schema_format(EXACT), stream=True)
    assert [next(stream).choices[0].delta.content for _ in range(3)] == ["", "[", '"a"]']
    with pytest.raises(openai.APIError, match="does not match the schema"):
        next(stream)


def test_without_strict_an_invalid_answer_is_delivered(client, backend):
    backend.will(REPEATS)
    reply = client.chat(response_format=schema_format(LOOSE, strict=False))
    assert reply.choices[0].message.content == "[1,1]"


def test_a_cut_answer_is_neither_retried_nor_repaired(client, backend):
    backend.will(REPEATS)
    [choice] = client.chat(response_format=schema_format(LOOSE), max_tokens=2).choices
    assert (choice.message.content, choice.finish_reason) == ("[1,1", "length")


@pytest.mark.parametrize("text", ["[]", "```json\n{}\n```", '{"a": NaN}'])
def test_json_object_admits_only_an_object(client, backend, text):
    backend.will([text])
    assert client.post(response_format={"type": "json_object"}).status_code == 502


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("strict", "arguments"), [(True, "[1,2]"), (False, "[1,1]")])
def test_only_a_strict_tools_arguments_are_tried_again(client, backend, stream, strict, arguments):
    backend.will(*(["Look.", *call("f", f'{{"a":{a}}}')] for a in ("[1,1]", "[1,2]")))
    tool = {"name": "f", "parameters": {"properties": {"a": LOOSE}}, "strict": strict}
    text = client.post(tools=[{"type": "function", "function": tool}], stream=stream).text
    assert [text.count(part) for part in ("Look.", "[1,", arguments)] == [1, 1, 1]


def test_a_subset_model_gets_less_of_the_schema_on_chat_only(client, backend):
    backend.will(REPEATS, GOOD)
    schema = {"anyOf": [LOOSE, {"$ref": "#/$defs/Missing"}], "multipleOf": 7}
    reply = client.chat(model="few", response_format=schema_format(schema))
    assert reply.choices[0].message.content == "[1,2]"
    narrow = {"type": "json_schema", "name": "a", "schema": {"items": {"not": {"const": 7}}}}
    client.chat(model="few", response_format=schema_format(narrow["schema"]))
    client.openai.responses.create(model="few", input="Go", text={"format": narrow})
    assert ["7" in job.answer.steering for job in backend.jobs[1:]] == [False, True]
    assert client.post(response_format=schema_format(schema)).status_code == 400
