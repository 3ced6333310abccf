import asyncio
import json
import threading
from itertools import islice
from uuid import uuid4

import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openai.lib.streaming.responses import ResponseStreamState

from ferrule.core.errors import ApiError
from ferrule.core.events import CallEnd, CallStart, Reasoning
from ferrule.core.request import Call, Message, new_id
from ferrule.server import answering
from tests.support.scripted import call
from tests.support.served import user
from tests.support.wire import SCRIPTS, check_openai, sse_data

TOOLS = [
    {"type": "function", "name": name, "parameters": {"type": "object"}}
    for name in ("first", "second")
]
NAMESPACE = {"type": "namespace", "name": "files", "description": "On disk.", "tools": TOOLS}
CUSTOM = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "regex", "definition": "a+"},
}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
JSON_TEXT = {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}
OPEN_RESPONSES_FIELDS = """id object created_at completed_at status incomplete_details model
    previous_response_id instructions output error tools tool_choice truncation text top_p
    parallel_tool_calls presence_penalty frequency_penalty top_logprobs temperature reasoning
    usage max_output_tokens max_tool_calls store background service_tier metadata
    safety_identifier prompt_cache_key"""


def create(client, input="Hello", **fields):
    response = client.openai.responses.create(input=input, **fields)
    check_openai("Response", response.to_dict())
    return response


def checked(event):
    """Validate by the event's own definition, which is quicker than by the union of all."""
    name = type(event).__name__
    check_openai(name, event.to_dict())
    if hasattr(event, "response"):
        assert set(OPEN_RESPONSES_FIELDS.split()) <= set(event.response.to_dict())
    return event


def stream(client, input="Hello", **fields):
    events = list(map(checked, client.openai.responses.create(input=input, stream=True, **fields)))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events


def kinds(events):
    return [event.type.removeprefix("response.") for event in events]


def given_to(backend):
    return backend.jobs[-1].request


def test_a_plain_answer(client, backend):
    response = create(client, "Say hello", instructions="Be brief", metadata={"a": "b"}, top_p=0.5)
    assert (response.output_text, response.status) == ("Hello there", "completed")
    assert (response.model, response.metadata, response.top_p) == ("plain", {"a": "b"}, 0.5)
    assert (response.usage.input_tokens, response.usage.output_tokens) == (4, 2)
    assert given_to(backend).messages == [
        Message("system", "Be brief"),
        Message("user", "Say hello"),
    ]
    assert given_to(backend).sampling.top_p == 0.5
    assert [charge["cost"] for charge in client.charges()] == [6]


def test_counting_is_free_and_agrees_with_usage(client):
    earlier = create(client)
    fields = {"input": "And now?", "instructions": "Be brief", "previous_response_id": earlier.id}
    counted = client.openai.responses.input_tokens.count(**fields)
    check_openai("TokenCountsResource", counted.to_dict())
    assert len(client.charges()) == 1
    assert counted.input_tokens == create(client, **fields).usage.input_tokens == 7


def test_every_item_is_announced_before_it_is_filled(client, backend):
    backend.will([Reasoning("Hm"), "Hi", *call("first", "{", "}")])
    events = stream(client, tools=TOOLS, reasoning={"effort": "low"})
    expected = """created in_progress
        output_item.added reasoning_summary_part.added reasoning_summary_text.delta
        reasoning_summary_text.done reasoning_summary_part.done output_item.done
        output_item.added content_part.added output_text.delta
        output_text.done content_part.done output_item.done
        output_item.added function_call_arguments.delta function_call_arguments.delta
        function_call_arguments.done output_item.done completed"""
    assert kinds(events) == expected.split()
    output = events[-1].response.output
    for event in events[2:-1]:
        assert (getattr(event, "item_id", None) or event.item.id) == output[event.output_index].id
    assert (events[0].response.model, given_to(backend).reasoning) == ("plain", "low")


def _said(item):
    if item.type == "function_call":
        return item.arguments
    return (item.content if item.type == "message" else item.summary)[0].text


def _anonymous(response):
    return [item.to_dict() | {"id": None, "call_id": None} for item in response.output]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(script=SCRIPTS, limit=st.none() | st.integers(1, 8))
def test_a_folded_stream_equals_the_whole_reply(client, backend, script, limit):
    backend.will(script)
    fields = {"tools": TOOLS, "max_output_tokens": limit}
    whole, events = create(client, **fields), stream(client, **fields)
    state = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit)
    joined = {}
    for event in (folded for raw in events for folded in state.handle_event(raw)):
        if event.type.endswith(".delta"):
            so_far = joined.get(event.output_index, "") + event.delta
            joined[event.output_index] = getattr(event, "snapshot", so_far)
    last = events[-1].response
    assert _anonymous(last) == _anonymous(whole)
    assert (last.status, last.usage) == (whole.status, whole.usage)
    assert [e.item for e in events if e.type == "response.output_item.done"] == last.output
    assert list(joined.values())[: len(last.output)] == list(map(_said, whole.output))


def test_two_calls_in_a_stream_stay_apart(client, backend):
    backend.will([*call("first", '{"a":', "1}"), CallStart(new_id(), "first"), CallEnd()])
    with client.openai.responses.stream(model="plain", input="Go", tools=TOOLS) as events:
        one, two = events.get_final_response().output
    assert (one.arguments, two.arguments) == ('{"a":1}', "{}")
    assert len({one.id, two.id, one.call_id, two.call_id}) == 4


@pytest.mark.parametrize("limit", [2, 3, 4])
def test_a_cut_call_is_never_done(client, backend, limit):
    backend.will(["Wait", *call("first", "{", "}")])
    events = stream(client, tools=TOOLS, max_output_tokens=limit)
    assert kinds(events).count("output_item.done") == 1
    assert "function_call_arguments.done" not in kinds(events)
    assert events[-1].type == "response.incomplete"
    assert events[-1].response.incomplete_details.reason == "max_output_tokens"
    assert [item.type for item in events[-1].response.output] == ["message"]


def test_cut_text_says_so(client):
    response = create(client, max_output_tokens=1)
    assert response.output_text == "Hello"
    assert response.status == response.output[0].status == "incomplete"


def test_a_failure_is_an_error_and_then_a_failed_response(client, backend):
    backend.will(["Hel", ApiError(502, "The model broke")])
    reply = client.http.post("/v1/responses", json={"input": "Hi", "stream": True})
    *_, error, failed = (check_openai("ResponseStreamEvent", e) for e in sse_data(reply.text))
    assert (error["type"], failed["type"]) == ("error", "response.failed")
    assert error["message"] == error["error"]["message"] == "The model broke"
    assert error["code"] == failed["response"]["error"]["code"] == "server_error"
    with pytest.raises(openai.APIError, match="The model broke"):
        stream(client)


def test_a_silent_stream_is_kept_alive(client, backend, monkeypatch):
    monkeypatch.setattr(answering, "KEEP_ALIVE_SECONDS", 0.05)
    admitted, prepare = threading.Event(), backend.prepare
    backend.queued = threading.Event()

    async def slowly(job):
        await asyncio.to_thread(admitted.wait, 30)
        return await prepare(job)

    monkeypatch.setattr(backend, "prepare", slowly)
    events = map(checked, client.openai.responses.create(input="Hi", stream=True))
    assert kinds(islice(events, 3)) == ["created", "in_progress", "in_progress"]
    admitted.set()
    assert kinds(islice(events, 3)) == ["in_progress"] * 3
    backend.queued.set()
    rest = list(events)
    assert "created" not in kinds(rest)
    assert rest[-1].response.output_text == "Hello there"


def test_a_schema_with_line_breaks_survives_a_stream(client, backend):
    backend.will([Reasoning("Count"), '{"n":', "1}"])
    tools = [TOOLS[0] | {"parameters": SCHEMA}]
    body = json.dumps({"input": "Hi", "stream": True, "text": JSON_TEXT, "tools": tools}, indent=2)
    events = sse_data(client.http.post("/v1/responses", content=body).text)
    response = check_openai("Response", events[-1]["response"])
    assert response["text"]["format"]["schema"] == response["tools"][0]["parameters"] == SCHEMA
    assert response["output"][-1]["content"][0]["text"] == '{"n":1}'
    assert json.loads(given_to(backend).format.schema) == SCHEMA


def test_an_invalid_answer_fails_with_its_code(client, backend):
    backend.will(["{}"])
    body = {"input": "Hi", "stream": True, "text": JSON_TEXT}
    *_, error, failed = sse_data(client.http.post("/v1/responses", json=body).text)
    assert error["code"] == failed["response"]["error"]["code"] == "schema_violation"


def test_items_become_turns_and_system_messages_keep_their_place(client, backend):
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Look"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "content": None},
        {"role": "assistant", "content": "Looking"},
        {"type": "function_call", "call_id": "a", "name": "first", "namespace": "files"},
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "aa"},
        {"type": "function_call_output", "call_id": "a", "output": [image]},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Done"},
        {"role": "developer", "content": "Hurry"},
        *user("Well?"),
    ]
    response = create(client, items, tools=[NAMESPACE, CUSTOM])
    calls = [Call("a", "files__first", "{}"), Call("b", "patch", '{"input":"aa"}')]
    assert given_to(backend).messages == [
        Message("user", "Look"),
        Message("assistant", "Looking", "Hm", calls),
        Message("tool", "[The tool's image is left out: this model has no vision.]", call_id="a"),
        Message("tool", "Done", call_id="b"),
        Message("system", "Hurry"),
        Message("user", "Well?"),
    ]
    listed = client.openai.responses.input_items.list(response.id)
    assert len(check_openai("ResponseItemList", listed.to_dict())["data"]) == len(items)


def test_a_namespace_is_flattened_and_restored(client, backend):
    backend.will(call("files__second"))
    choice = {"type": "function", "name": "second"}
    [made] = stream(client, tools=[NAMESPACE], tool_choice=choice)[-1].response.output
    assert (made.namespace, made.name) == ("files", "second")
    offered = [(tool.name, tool.description) for tool in given_to(backend).tools]
    assert offered == [("files__first", "On disk."), ("files__second", "")]
    assert given_to(backend).forced_tool == "files__second"


def test_a_custom_tool_takes_plain_text(client, backend):
    backend.will(call("patch", '{"input":"a\\', 'na"}'))
    added = {"type": "additional_tools", "role": "developer", "tools": [CUSTOM]}
    events = stream(client, [added, *user("Go")])
    [made] = events[-1].response.output
    assert (made.type, made.input) == ("custom_tool_call", "a\na")
    assert [event.delta for event in events if event.type.endswith("delta")] == ["a\na"]
    assert "a+" in given_to(backend).tools[0].description


@pytest.mark.parametrize("streamed", [False, True])
def test_a_custom_call_without_its_input_is_a_violation(client, backend, streamed):
    backend.will(call("patch", '{"input":1}'))
    with pytest.raises(openai.APIError) as failure:
        (stream if streamed else create)(client, tools=[CUSTOM])
    assert failure.value.code == "schema_violation"


def test_a_turn_of_very_many_items_is_one_message(client, backend):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "ab"}]}
    answers = [{"role": "assistant", "content": text} for text in ("One", "Two")]
    client.http.post("/v1/responses/input_tokens", json={"input": [thought] * 5000 + answers})
    expected = [Message("assistant", "One", "ab" * 5000), Message("assistant", "Two")]
    assert given_to(backend).messages == expected


def test_allowed_tools_narrow_the_offer(client, backend):
    backend.will(call("second"))
    allowed = [{"type": "function", "name": "second"}]
    choice = {"type": "allowed_tools", "mode": "required", "tools": allowed}
    create(client, tools=TOOLS, tool_choice=choice, parallel_tool_calls=False)
    request = given_to(backend)
    assert [tool.name for tool in request.tools] == ["second"]
    assert (request.tool_choice, request.parallel_calls) == ("required", False)


@pytest.mark.parametrize("streamed", [False, True])
def test_hosted_tools_are_skipped_and_named(client, backend, streamed):
    tools = [{"type": "web_search"}, {"type": "é\r\nx: y", "parameters": 1}, *TOOLS]
    body = {"input": "Hi", "tools": tools, "stream": streamed}
    reply = client.http.post("/v1/responses", json=body)
    assert reply.headers["x-ferrule-ignored"] == "web_search, %C3%A9%0D%0Ax%3A%20y"
    assert [tool.name for tool in given_to(backend).tools] == ["first", "second"]


def test_a_turn_in_the_form_that_codex_sends(client, backend):
    def message(role, *texts):
        parts = [{"type": "input_text", "text": text} for text in texts]
        return {"type": "message", "id": f"msg_{uuid4()}", "role": role, "content": parts}

    backend.will([Reasoning("Hm"), *call("files__first")], ["Done"])
    opening = [message("developer", "Rules"), message("developer", "Skills", "Sandbox")]
    opening += [message("user", "Folder"), message("user", "Task")]
    fields = {
        "tools": [NAMESPACE, {"type": "tool_search", "parameters": SCHEMA}, {"type": "web_search"}],
        "store": False,
        "reasoning": {"summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "text": {"verbosity": "low"},
        "extra_body": {"client_metadata": {"turn": "1"}},
    }
    thought, made = stream(client, opening, **fields)[-1].response.output
    first = given_to(backend).messages
    resent = [thought.to_dict() | {"content": None, "encrypted_content": None}, made.to_dict()]
    result = {"type": "function_call_output", "call_id": made.call_id, "output": "42"}
    stream(client, [*opening, *resent, result], **fields)
    assert given_to(backend).messages == [
        *first,
        Message("assistant", "", "Hm", [Call(made.call_id, "files__first", "{}")]),
        Message("tool", "42", call_id=made.call_id),
    ]


SEARCH = {"type": "web_search"}


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"input": None}, 422, "input"),
        ({"input": [{"content": "Hi"}]}, 422, "input[0].role"),
        ({"input": user(1)}, 422, "input[0].content"),
        ({"input": [{"type": "function_call_output"}]}, 422, "input[0].call_id"),
        ({"input": [{"type": "computer_call"}]}, 400, "computer_call"),
        ({"input": user([{"type": "input_image"}])}, 400, "needs inline data"),
        ({"input": user([{"type": "input_file"}])}, 400, "inline data"),
        ({"max_output_tokens": "5"}, 422, "max_output_tokens"),
        ({"reasoning": {"effort": "huge"}}, 400, "reasoning.effort"),
        ({"text": {"format": {"type": "json_schema"}}}, 400, "needs a schema"),
        ({"tools": [{"type": "function"}]}, 422, "tools[0].name"),
        ({"tools": [NAMESPACE | {"name": "n" * 257}]}, 400, "tools[0].name"),
        ({"tools": [NAMESPACE, {"name": "files__first"}]}, 400, "files__first"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "third"}}, 400, "third"),
        ({"tools": [SEARCH], "tool_choice": SEARCH}, 400, "[search]"),
        ({"tools": [SEARCH], "tool_choice": "required"}, 400, "[search]"),
        ({"background": True}, 400, "background"),
        ({"conversation": "conv_1"}, 400, "previous_response_id"),
        ({"model": "nope", "stream": True}, 400, "unknown model: nope"),
    ],
)
def test_refusals(client, fields, status, words):
    reply = client.http.post("/v1/responses", json={"input": "Hi"} | fields)
    assert reply.status_code == status
    assert words in check_openai("ErrorResponse", reply.json())["error"]["message"]
    assert client.charges() == []
