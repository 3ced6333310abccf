import asyncio
import json
import re
import threading

import anthropic
import pydantic
import pytest
from anthropic.types import ErrorResponse, MessageTokensCount, ModelInfo, RawMessageStreamEvent
from anthropic.types import Message as SdkMessage
from hypothesis import HealthCheck, given, settings

from ferrule.core.errors import ApiError
from ferrule.core.events import Finish, Reasoning, Usage
from ferrule.core.request import Call, Message, Sampling
from ferrule.dialects.messages.decode import decode
from ferrule.server import answering
from tests.support.scripted import call
from tests.support.served import user
from tests.support.wire import SCRIPTS

EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)
BASE = {"model": "plain", "max_tokens": 100, "messages": user("Hello")}
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("first", "second")]
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


def text(words):
    return {"type": "text", "text": words}


def after_call(*blocks):
    use = {"type": "tool_use", "id": "toolu_1", "name": "first", "input": {}}
    return [*user("Go"), {"role": "assistant", "content": [use]}, *user(list(blocks))]


def result(content, **more):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **more}


def create(client, **fields):
    raw = client.anthropic.messages.with_raw_response.create(**BASE | fields)
    return SdkMessage.model_validate(raw.http_response.json())


def checked_events(stream):
    events = []
    for frame in stream.removesuffix("\n\n").split("\n\n"):
        name, data = re.fullmatch("event: (.+)\ndata: (.+)", frame).groups()
        events.append(json.loads(data))
        assert events[-1]["type"] == name
        if name != "ping":
            (ErrorResponse.model_validate if name == "error" else EVENT.validate_python)(events[-1])
    return events


def events(client, **fields):
    sent = client.anthropic.messages.with_streaming_response.create(**BASE | fields, stream=True)
    with sent as reply:
        return checked_events(reply.text())


def edges(stream):
    ends = (e for e in stream if e["type"] in ("content_block_start", "content_block_stop"))
    return [(event["type"].removeprefix("content_block_"), event["index"]) for event in ends]


def folded(client, **fields):
    with client.anthropic.messages.stream(**BASE | fields) as stream:
        return stream.get_final_message()


def refusal(client, **fields):
    with pytest.raises(anthropic.APIStatusError) as raised:
        create(client, extra_body=fields)
    return raised.value.status_code, ErrorResponse.model_validate(raised.value.body).error.message


@pytest.fixture
def seen(client, backend):
    """What the model is given for a request."""

    def send(**fields):
        create(client, extra_body=fields)
        return backend.jobs[-1].request

    return send


def test_a_reply_has_its_id_model_text_and_charge(client):
    reply = create(client, model="CLAUDE-x", extra_query={"beta": "true"})
    assert re.fullmatch("msg_[0-9a-f]{32}", reply.id)
    assert (reply.model, reply.stop_reason) == ("CLAUDE-x", "end_turn")
    assert [block.text for block in reply.content] == ["Hello there"]
    assert [(c["input_tokens"], c["output_tokens"]) for c in client.charges()] == [(1, 2)]


def test_a_request_with_no_model_is_told_the_default(client):
    assert create(client, model=None).model == folded(client, model=None).model == "plain"


@given(SCRIPTS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_folded_stream_equals_the_whole_reply(client, backend, script):
    backend.will(script)
    whole, stream = create(client, tools=TOOLS), events(client, tools=TOOLS)
    dumps = [
        json.loads(reply.model_dump_json(exclude={"id"}, exclude_none=True, warnings=False))
        for reply in (whole, folded(client, tools=TOOLS))
    ]
    assert dumps[0] == dumps[1]
    assert edges(stream) == [(e, n) for n in range(len(whole.content)) for e in ("start", "stop")]
    names = [event["type"] for event in stream]
    assert (names[0], *names[-2:]) == ("message_start", "message_delta", "message_stop")


def test_thinking_text_and_two_calls_are_four_blocks_in_turn(client, backend):
    backend.will([Reasoning("Hm"), "On it", *call("first", '{"a"', ":1}"), *call("first")])
    stream, reply = events(client, tools=TOOLS), folded(client, tools=TOOLS)
    assert edges(stream) == [(edge, index) for index in range(4) for edge in ("start", "stop")]
    thought, said, one, two = reply.content
    assert (thought.thinking, said.text, one.input, two.input) == ("Hm", "On it", {"a": 1}, {})
    assert one.id != two.id
    assert re.fullmatch("toolu_[0-9a-f]{32}", one.id)
    assert reply.stop_reason == "tool_use"


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_cut_call_is_never_complete(client, backend, limit):
    backend.will(call("first", '{"a"', ":1}"))
    stream = events(client, tools=TOOLS, max_tokens=limit)
    assert edges(stream) == [("start", 0)]
    assert stream[-2]["delta"]["stop_reason"] == "max_tokens"
    whole = create(client, tools=TOOLS, max_tokens=limit)
    assert (whole.content, whole.stop_reason) == ([], "max_tokens")


@pytest.mark.parametrize("ask", [create, folded])
def test_cached_input_and_the_stop_sequence_are_reported(client, backend, ask):
    backend.will(["Hi", Finish("stop", Usage(5, 3, 2, 1), "END")])
    reply = ask(client, messages=user("a b c d e"), stop_sequences=["END"])
    usage = reply.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (2, 3, 2)
    assert usage.output_tokens_details.thinking_tokens == 1
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "END")


def test_counting_is_free_and_agrees_with_usage(client):
    fields = {"model": "house", "system": "Be brief", "messages": user("Hello"), "tools": TOOLS}
    raw = client.anthropic.messages.with_raw_response.count_tokens(**fields).http_response
    assert client.charges() == []
    counted = MessageTokensCount.model_validate(raw.json())
    assert counted.input_tokens == create(client, **fields).usage.input_tokens


def test_a_failure_is_an_error_event_and_no_ending(client, backend):
    backend.will(["Half", ApiError(502, "It broke")])
    assert [event["type"] for event in events(client)[-2:]] == ["content_block_delta", "error"]
    with pytest.raises(anthropic.APIStatusError, match="It broke"):
        folded(client)


@pytest.mark.parametrize("before_start", [False, True])
def test_a_silent_stream_is_pinged(client, backend, monkeypatch, before_start):
    monkeypatch.setattr(answering, "KEEP_ALIVE_SECONDS", 0.05)
    gate, prepare = threading.Event(), backend.prepare
    backend.queued = gate

    async def slowly(job):
        await asyncio.to_thread(gate.wait, 30)
        return await prepare(job)

    if before_start:
        monkeypatch.setattr(backend, "prepare", slowly)
    received = ""
    with client.http.stream("POST", "/v1/messages", json=BASE | {"stream": True}) as reply:
        for piece in reply.iter_text():
            received += piece
            if received.count("event: ping") >= 2:
                gate.set()
    assert checked_events(received)[-1]["type"] == "message_stop"
    gate.clear()
    with client.anthropic.messages.stream(**BASE) as stream:
        gate.set()
        assert stream.get_final_text() == "Hello there"


def test_system_messages_keep_their_places(seen):
    later = {"role": "system", "content": [text("Now be brief")]}
    request = seen(system=[text("One"), text("Two")], messages=[*user("Hi"), later, *user("Go")])
    assert [(message.role, message.text) for message in request.messages] == [
        ("system", "One\nTwo"),
        ("user", "Hi"),
        ("system", "Now be brief"),
        ("user", "Go"),
    ]


def test_a_changing_billing_header_leaves_the_prompt_the_same(seen):
    for turn in range(2):
        request = seen(system=[text(f"x-anthropic-billing-header: turn={turn};"), text("Help")])
        assert request.messages == [Message("system", "Help"), Message("user", "Hello")]


def test_a_final_assistant_message_is_a_prefill(client, backend):
    reply = create(client, messages=[*user("Hi"), {"role": "assistant", "content": "Well,"}])
    request = backend.jobs[0].request
    assert (request.messages, request.prefill) == ([Message("user", "Hi")], "Well,")
    assert reply.content[0].text == "Hello there"


def test_a_reply_can_be_sent_back_with_its_results(client, backend, seen):
    backend.will([Reasoning("Hm"), "On it", *call("first", '{"a":1}')], ["Done"])
    said = [block.to_dict() for block in create(client, tools=TOOLS).content]
    id = said[-1]["id"]
    answer = [result("No file", tool_use_id=id, is_error=True), text("Try again")]
    messages = [*user("Go"), {"role": "assistant", "content": said}, *user(answer)]
    assert seen(tools=TOOLS, messages=messages).messages[1:] == [
        Message("assistant", "On it", "Hm", [Call(id, "first", '{"a":1}')]),
        Message("tool", "Error: No file", call_id=id),
        Message("user", "Try again"),
    ]


def test_an_image_in_a_result_becomes_a_note(seen):
    shown = seen(messages=after_call(result([text("Saved"), IMAGE]))).messages[-1].text
    assert shown == "Saved\n[The tool's image is left out: this model has no vision.]"


def test_the_shapes_that_claude_code_sends_are_understood(seen):
    cached = {"cache_control": {"type": "ephemeral"}}
    notes = {"role": "system", "content": "In a folder", "output_config": {"effort": "low"}}
    messages = after_call(result([{"type": "tool_reference", "tool_name": "second"}], **cached))
    request = seen(
        system=[text("Help") | cached],
        messages=[messages[0], notes, *messages[1:]],
        tools=[TOOLS[0], TOOLS[1] | {"defer_loading": True}],
        max_tokens=128_000,
        thinking={"type": "adaptive", "display": "omitted"},
        output_config={"effort": "high"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        metadata={"user_id": "someone"},
    )
    assert [m.role for m in request.messages] == ["system", "user", "system", "assistant", "tool"]
    assert request.messages[-1].text == "The tool second is available."
    assert [tool.name for tool in request.tools] == ["first", "second"]


def test_system_turns_add_and_remove_tools(seen):
    def change(kind, **tool):
        return {"role": "system", "content": [{"type": f"tool_{kind}", "tool": tool}]}

    changes = [
        change("removal", type="tool_reference", name="first"),
        change("removal", type="tool_reference", name="second"),
        change("addition", type="tool_reference", name="second"),
        change("addition", type="tool_definition", definition=TOOLS[0] | {"name": "third"}),
    ]
    request = seen(tools=TOOLS, messages=[*user("Hi"), *changes])
    assert [tool.name for tool in request.tools] == ["second", "third"]
    assert request.messages == [Message("user", "Hi")]


def test_numbers_keep_their_precision(client, backend):
    number = "0.12345678901234567890123"
    tool = {"name": "first", "input_schema": {"properties": {"a": {"maximum": "N"}}}}
    messages = after_call(result("Fine"))
    messages[1]["content"][0]["input"] = {"a": "N"}
    body = json.dumps(BASE | {"tools": [tool], "messages": messages}).replace('"N"', number)
    backend.will(call("first", f'{{"a":{number}}}'))
    assert number in client.http.post("/v1/messages", content=body).text
    request = backend.jobs[0].request
    assert number in request.tools[0].parameters.decode()
    assert number in request.messages[1].calls[0].arguments


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "auto", "disable_parallel_tool_use": True}, ("auto", None, False)),
        ({"type": "any"}, ("required", None, True)),
        ({"type": "tool", "name": "second"}, ("required", "second", True)),
        ({"type": "none"}, ("none", None, True)),
    ],
)
def test_tool_choice_is_passed_on(client, backend, choice, expected):
    tools = [TOOLS[0], TOOLS[1] | {"type": "custom", "strict": True}]
    backend.will(["Hi"] if choice["type"] == "none" else call("second"))
    create(client, tools=tools, tool_choice=choice)
    request = backend.jobs[0].request
    assert (request.tool_choice, request.forced_tool) == expected[:2]
    assert request.forced_tool or request.parallel_calls == expected[2]
    assert request.tools[1].strict


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"thinking": {"type": "enabled", "budget_tokens": 20}}, 20),
        ({"thinking": {"type": "adaptive"}}, "medium"),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}, "max"),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, "none"),
        ({"output_config": {"effort": "low"}}, "low"),
        (
            {
                "output_config": {"effort": "low"},
                "messages": [{"role": "system", "content": [], "output_config": {"effort": "max"}}],
            },
            "max",
        ),
    ],
)
def test_thinking_and_effort_set_the_reasoning(fields, expected):
    assert decode(json.dumps(BASE | fields).encode(), False)[0].reasoning == expected


def test_sampling_and_stops_are_passed_on(seen):
    request = seen(temperature=0.5, top_p=0.9, top_k=4, stop_sequences=["END", ""])
    assert (request.sampling, request.stop) == (Sampling(0.5, 0.9, 4), ["END"])


def test_an_output_format_is_enforced_and_parsed(client, backend):
    class Count(pydantic.BaseModel):
        count: int

    backend.will(['{"count":', "3}"])
    assert client.anthropic.messages.parse(**BASE, output_format=Count).parsed_output.count == 3
    form = {"format": {"type": "json_schema", "schema": {"required": ["name"]}}}
    assert refusal(client, output_config=form)[0] == 502
    expected = 400, "prose does not accept response_format"
    assert refusal(client, model="prose", output_config=form) == expected


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_tool_is_skipped_and_named(client, backend, stream):
    tools = [SEARCH, {"type": "odd\n☃"}, TOOLS[0]]
    reply = client.http.post("/v1/messages", json=BASE | {"tools": tools, "stream": stream})
    assert reply.headers["x-ferrule-ignored"] == "web_search_20250305, odd%0A%E2%98%83"
    assert [tool.name for tool in backend.jobs[0].request.tools] == ["first"]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"messages": user([IMAGE])}, 400, "this model has no vision"),
        ({"messages": user([{"type": "document", "source": {"type": "file"}}])}, 400, "file ids"),
        ({"messages": user([{"type": "tool_result"}])}, 400, "content[0].tool_use_id"),
        ({"messages": after_call(result(7))}, 422, "messages[2].content[0].content"),
        ({"messages": [{"role": "tool", "content": "Hi"}]}, 400, "messages[0].role"),
        ({"messages": []}, 400, "message"),
        ({"max_tokens": "100"}, 422, "max_tokens"),
        ({"max_tokens": 0}, 400, "max_tokens"),
        ({"model": "absent"}, 400, "unknown model: absent"),
        ({"tools": [{"input_schema": {}}]}, 400, "tools[0].name"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool"}}, 400, "tool_choice.name"),
        ({"tools": [SEARCH], "tool_choice": {"type": "any"}}, 400, "[search]"),
        (
            {"tools": [*TOOLS, SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            400,
            "[search]",
        ),
        ({"output_config": {"format": {"type": "json_schema"}}}, 400, "needs a schema"),
    ],
)
def test_a_bad_request_is_refused_before_its_stream(client, fields, status, words):
    refused, message = refusal(client, **fields, stream=True)
    assert refused == status
    assert words in message
    assert client.charges() == []


def test_either_key_header_may_hold_a_placeholder(client):
    def status(key, token):
        headers = {"x-api-key": key, "authorization": f"Bearer {token}"}
        return client.http.post("/v1/messages", json=BASE, headers=headers).status_code

    assert status("none", client.key) == status(client.key, "none") == 200
    assert status("none", "nothing") == 401


def test_the_catalogue_fits_the_sdk(client, backend, monkeypatch):
    for reasons in (True, False):
        monkeypatch.setattr(backend, "reasons", reasons)
        listed = [ModelInfo.model_validate(m) for m in client.http.get("/v1/models").json()["data"]]
        assert [model.id for model in client.anthropic.models.list()] == [m.id for m in listed]
        can = listed[0].capabilities
        assert (can.tools, can.reasoning, can.thinking.supported) == (True, reasons, reasons)
