"""What comes back from an upstream is checked and put in order."""

import json
import threading

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core.reply import fold
from ferrule.core.request import Request, Tool
from ferrule.upstream.chunks import Frames
from ferrule.upstream.reader import Reader
from tests.support.served import eventually, schema_format, user
from tests.support.upstream import RESET, calls, delta, end

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": AGE}} for name in "ab"]
MESSAGES_TOOLS = [{"name": name, "input_schema": AGE} for name in "ab"]
FORCE_B = {"type": "function", "function": {"name": "b"}}
both_ways = pytest.mark.parametrize("streamed", [False, True])


def choice(client, streamed, **fields):
    if not streamed:
        return client.chat(**fields).choices[0]
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat(stream=True, **fields):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def made(choice):
    return [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or []]


def test_each_dialect_gets_the_text_and_pays_as_the_upstream_counted(client):
    assert client.chat().choices[0].message.content == "Hello there"
    assert client.openai.responses.create(model="", input="Hi").output_text == "Hello there"
    reply = client.anthropic.messages.create(model="", max_tokens=9, messages=user("Hi"))
    assert reply.content[0].text == "Hello there"
    assert [charge["cost"] for charge in client.charges()] == [9, 9, 9]


@both_ways
@pytest.mark.parametrize("ids", [("x", "y"), ("call_0", "call_0"), (None, None)])
def test_calls_that_share_an_index_or_an_id_stay_apart(client, upstream, streamed, ids):
    upstream.will([calls((0, ids[0], "a", '{"age":1}')), calls((0, ids[1], "a", "{}")), end()])
    turns = [choice(client, streamed, tools=TOOLS) for _ in range(2)]
    assert made(turns[0]) == [("a", '{"age":1}'), ("a", "{}")]
    assert turns[0].finish_reason == "tool_calls"
    assert len({call.id for turn in turns for call in turn.message.tool_calls}) == 4


def test_text_and_two_calls_in_one_chunk_are_three_blocks(client, upstream):
    chunk = calls((0, "x", "a", '{"age":1}'), (1, "y", "b", ""))
    chunk["choices"][0]["delta"]["content"] = "Well"
    upstream.will([chunk, end("tool_calls")])
    fields = {"model": "", "max_tokens": 99, "messages": user("Hi"), "tools": MESSAGES_TOOLS}
    with client.anthropic.messages.stream(**fields) as stream:
        edges = [
            (e.type, e.index) for e in stream if e.type.endswith(("block_start", "block_stop"))
        ]
        blocks = stream.get_final_message().content
    assert edges == [(f"content_block_{edge}", n) for n in range(3) for edge in ("start", "stop")]
    assert [blocks[0].text, blocks[1].input, blocks[2].input] == ["Well", {"age": 1}, {}]


@given(st.lists(st.dictionaries(st.text(max_size=3), st.integers()), max_size=4), st.randoms())
def test_calls_survive_any_interleaving_and_any_cut_of_the_bytes(arguments, chance):
    texts = [json.dumps(value, ensure_ascii=False) for value in arguments]
    chunks = [calls((n, f"id{n}", "a", "")) for n in range(len(texts))]
    left = dict(enumerate(texts))
    while left:
        n, size = chance.choice(list(left)), chance.randint(1, 9)
        chunks.append(calls((n, None, None, left[n][:size])))
        left = {k: rest for k, text in left.items() if (rest := text[size * (k == n) :])}
    lines = (f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n" for chunk in [*chunks, end()])
    data, frames, events = "".join(lines).encode(), Frames(True), []
    reader = Reader(Request(messages=[], tools=[Tool("a")]), 1, 9999, None, False)
    while not frames.done:
        size = chance.randint(1, 200)
        for chunk, _ in frames.feed(data[:size]):
            reader.take(chunk)
        data, events = data[size:], events + reader.events()
    assert [call.arguments for call in fold(events + reader.finish(None)).calls] == texts


@pytest.mark.parametrize(
    "ending", [[RESET], [], [{"error": {"message": "boom"}}], [b"data: {\n\n"]]
)
def test_a_reply_that_breaks_off_is_an_error_and_costs_what_was_delivered(client, upstream, ending):
    upstream.will(["one", " two", 0.05, *ending])
    stream = client.chat(stream=True)
    with pytest.raises(openai.APIError, match="The upstream"):
        assert not any(chunk.choices[0].finish_reason for chunk in stream)
    assert client.post().status_code == 502
    assert [(c["status"], c["output_tokens"]) for c in client.charges()] == [
        ("failed", 2),
        ("failed", 0),
    ]
    assert client.charges()[1]["cost"] == 0


def test_a_client_that_leaves_closes_the_upstream_and_pays_for_what_flowed(client, upstream):
    upstream.will(["word "] * 10 + [threading.Event()])
    upstream.count, text = 11, ""
    with client.chat(stream=True, model="counted") as stream:
        while text != "word " * 10:
            text += next(stream).choices[0].delta.content
    eventually(lambda: upstream.running == 0)
    assert [(c["status"], c["cost"]) for c in client.charges()] == [("cancelled", 21)]


def test_missing_usage_is_counted(client, upstream):
    upstream.will(["one", " two", " three", end(read=None)])
    usage = client.chat().usage
    assert (usage.completion_tokens, client.charges()[0]["cost"]) == (3, usage.total_tokens)
    assert usage.prompt_tokens > 0


@both_ways
@pytest.mark.parametrize("script", [["word "] * 50, ["word " * 500]])
def test_the_output_limit_holds_though_the_upstream_ignores_it(client, upstream, streamed, script):
    upstream.will([*script, end(written=500)])
    cut = choice(client, streamed, max_tokens=5)
    assert (cut.finish_reason, client.charges()[0]["output_tokens"]) == ("length", 5)
    assert len(cut.message.content) <= (25 if len(script) > 1 else 200)


def test_a_call_cut_by_the_limit_is_not_called_complete(client, upstream):
    upstream.will([calls((0, "x", "a", '{"age')), end("tool_calls", written=4)])
    cut = choice(client, False, tools=TOOLS, max_tokens=4)
    assert (cut.finish_reason, made(cut)) == ("length", [])


def test_an_invalid_answer_is_fed_back_and_the_first_prompt_is_billed(client, upstream):
    upstream.will(['{"age": "x"}', 0.02, end(read=7)], ['{"age": 3}', end(read=50, written=4)])
    reply = client.chat(response_format=schema_format(AGE))
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ('{"age": 3}', 11)
    said, complaint = upstream.requests[1]["messages"][-2:]
    assert said["content"] == '{"age": "x"}'
    assert "/age" in complaint["content"]


def test_a_stream_is_live_only_where_the_upstream_takes_schemas(client, upstream):
    upstream.will(["[1]", end()], ["{}", end()])
    held = choice(client, True, model="objects", response_format={"type": "json_object"})
    assert held.message.content == "{}"
    upstream.will(["[1]", end()], ["{}", end()])
    with pytest.raises(openai.APIError, match="does not match the schema"):
        choice(client, True, response_format={"type": "json_object"})


@both_ways
@pytest.mark.parametrize("wrong", [["No.", end()], [calls((0, "x", "a", "{}")), 0.02, end()]])
def test_tool_choice_is_enforced_by_another_attempt(client, upstream, streamed, wrong):
    upstream.will(wrong, [calls((0, "x", "b", '{"age":2}')), end(read=99)])
    right = choice(client, streamed, tools=TOOLS, tool_choice=FORCE_B)
    assert (made(right), right.message.content or "") == ([("b", '{"age":2}')], "")
    assert client.charges()[0]["input_tokens"] == 7
    upstream.will(wrong)
    assert (
        client.post(tools=TOOLS, tool_choice=FORCE_B).json()["error"]["code"] == "schema_violation"
    )


def test_arguments_must_be_an_object_even_for_a_loose_tool(client, upstream):
    upstream.will([calls((0, "x", "a", "{broken")), end()], [calls((0, "x", "a", "{}")), end()])
    assert made(choice(client, False, tools=TOOLS)) == [("a", "{}")]


def test_a_ban_on_parallel_calls_keeps_the_first(client, upstream):
    upstream.will([calls((0, "x", "a", "{}"), (1, "y", "b", "{}")), end()])
    assert made(choice(client, True, tools=TOOLS, parallel_tool_calls=False)) == [("a", "{}")]


def test_with_tools_and_a_schema_the_grammar_waits_for_a_failed_answer(client, upstream):
    upstream.will(["Prose.", end()], ['{"age": 3}', end()])
    answer = choice(client, True, tools=TOOLS, response_format=schema_format(AGE))
    assert answer.message.content == '{"age": 3}'
    sent = [("tools" in body, "response_format" in body) for body in upstream.requests]
    assert sent == [(True, False), (False, True)]


def test_a_server_that_cannot_force_a_call_is_asked_for_json(client, upstreams):
    upstreams[2].will(['{"age"', ": 3}", end()])
    forced = choice(client, True, model="llama", tools=TOOLS, tool_choice=FORCE_B)
    assert (made(forced), forced.finish_reason) == ([("b", '{"age": 3}')], "tool_calls")
    assert upstreams[2].requests[0]["response_format"]["json_schema"]["schema"] == AGE


@pytest.mark.parametrize(
    "script",
    [
        [delta(reasoning_content="a = b"), "so", " x = 1"],
        [delta(reasoning="a = b"), "so x = 1"],
        ["<thi", "nk>a = b</th", "ink>\n\n", "so x = 1"],
    ],
)
def test_reasoning_is_kept_apart_and_stop_strings_spare_it(client, upstream, script):
    upstream.will([*script, end()])
    message = client.chat(model="thinker", stop=" =").choices[0].message
    assert (message.reasoning_content, message.content) == ("a = b", "so x")
    assert "stop" not in upstream.requests[0]


def test_a_json_mode_turns_reasoning_off(client, upstream):
    upstream.will([delta(reasoning="Hm"), "{}", end()])
    reply = client.chat(model="thinker", response_format={"type": "json_object"})
    assert reply.choices[0].message.reasoning_content is None
    assert upstream.requests[0]["reasoning_effort"] == "none"


def test_the_upstream_s_stop_sequence_is_reported(client, upstream):
    upstream.will(["Hi", end(stop_reason="END")])
    fields = {"model": "", "max_tokens": 9, "messages": user("Hi"), "stop_sequences": ["END"]}
    assert client.anthropic.messages.create(**fields).stop_sequence == "END"
