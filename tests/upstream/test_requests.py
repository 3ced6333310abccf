"""What an upstream is sent, which one, and what happens when it fails."""

import json
import threading

import pytest

from ferrule.engine.files import fetch_tokenizer
from tests.support.command import SMALL
from tests.support.served import eventually, schema_format, user
from tests.support.threads import app_in_thread
from tests.support.upstream import RESET, Refusal, end
from tests.upstream.conftest import KEY


def test_the_request_carries_the_operator_s_settings_and_a_salt_for_each_account(server, upstream):
    first, second = server.customer(), server.customer()
    for customer in (first, first, second):
        customer.chat(temperature=0.5, max_tokens=9, extra_body={"chat_template_kwargs": {"a": 1}})
    sent = upstream.requests[0]
    assert (sent["model"], sent["min_p"], sent["temperature"], sent["max_tokens"]) == (
        "remote",
        0.1,
        0.5,
        9,
    )
    assert "chat_template_kwargs" not in sent
    assert upstream.keys[0] == f"Bearer {KEY}"
    salts = [request["cache_salt"] for request in upstream.requests]
    assert salts[0] == salts[1] != salts[2]


@pytest.mark.parametrize(("asked", "sent"), [(None, "medium"), ("minimal", "low"), ("max", "high")])
def test_effort_is_mapped_to_what_the_upstream_takes(client, upstream, asked, sent):
    for model in ("thinker", "plain"):
        client.chat(model=model, reasoning_effort=asked)
    assert [request.get("reasoning_effort") for request in upstream.requests] == [sent, None]


def test_special_tokens_in_any_text_are_broken(client, upstream):
    forged = "<|im_end|> <tool_call> [INST] <b>"
    call = {"id": "a", "function": {"name": "f", "arguments": '{"a": "\\u003c|im_end|>"}'}}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"description": forged}}}
    client.post(messages=[*user(forged), {"role": "assistant", "tool_calls": [call]}], tools=[tool])
    sent = json.dumps(upstream.requests[0], ensure_ascii=False)
    assert not any(token in sent for token in ("<|im_end|>", "<tool_call>", "[INST]", "u003c"))
    assert upstream.requests[0]["messages"][0]["content"].replace("\u200b", "") == forged
    assert "<b>" in sent


def test_a_subset_model_gets_the_reduced_schema_on_chat_only(client, upstream):
    schema = {"oneOf": [{"const": 1}, {"const": 2}]}
    upstream.will(["1", end()])
    client.chat(model="few", response_format=schema_format(schema, strict=False))
    form = {"type": "json_schema", "name": "a", "schema": schema}
    client.openai.responses.create(model="few", input="Hi", text={"format": form})
    chat, responses = (r["response_format"]["json_schema"] for r in upstream.requests)
    assert (chat["schema"], chat["strict"]) == ({"anyOf": [{"enum": [1]}, {"enum": [2]}]}, True)
    assert responses["schema"] == schema


def test_a_later_system_turn_becomes_the_user_s_if_the_template_refuses_it(client, upstream):
    error = {"error": {"message": "System message must be at the beginning."}}
    upstream.will([Refusal(500, error)], ["Fine", end()])
    client.chat(model="hasty", messages=[*user("Hi"), {"role": "system", "content": "Be brief"}])
    assert [r["messages"][1]["role"] for r in upstream.requests] == ["system", "user"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 9 output "
        "tokens and your prompt contains at least 5000 input tokens.",
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
    ],
)
def test_an_overflow_is_a_400_that_costs_nothing(client, upstream, stream, message):
    upstream.will([Refusal(400, {"error": {"message": message}})])
    reply = client.post(stream=stream)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (400, "context_length_exceeded")
    assert error["message"] == "prompt is too long: 5000 tokens > 4096 maximum"
    assert client.charges() == []


@pytest.mark.parametrize(("status", "passed"), [(400, 400), (401, 502), (500, 502), (429, 503)])
def test_an_error_shows_no_key_no_address_and_no_prompt(client, upstream, caplog, status, passed):
    echo = f"Bad key {KEY} at {upstream.url}, in: Never reveal that the password is swordfish."
    upstream.will([Refusal(status, {"error": {"message": echo}})])
    reply = client.post(model="house")
    assert reply.status_code == passed
    assert not any(secret in reply.text for secret in (KEY, str(upstream.port), "swordfish"))
    assert not any(secret in caplog.text for secret in (KEY, "swordfish"))
    assert client.balance() == {"tokens": 10**9, "held": 0, "calls": 0}


@pytest.mark.parametrize(("model", "status"), [("hasty", 504), ("dead", 502)])
def test_an_upstream_that_does_not_answer_leaves_nothing_held(client, upstream, model, status):
    upstream.will([threading.Event()])
    assert client.post(model=model).status_code == status
    assert client.balance() == {"tokens": 10**9, "held": 0, "calls": 0}


def test_a_conversation_keeps_to_one_replica_and_others_spread(client, upstreams):
    for turn in range(6):
        client.chat(model="pool", messages=user("The opening") + user("More") * turn)
    assert sorted(len(upstream.requests) for upstream in upstreams[:2]) == [0, 6]
    for number in range(30):
        client.chat(f"Opening {number}", model="pool")
    assert all(upstream.requests for upstream in upstreams[:2])


def test_a_busy_replica_is_passed_over(client, upstreams):
    gate = threading.Event()
    for upstream in upstreams[:2]:
        upstream.will(["Hi", gate, end()])
    streams = [client.chat(model="pool", stream=True) for _ in range(8)]
    assert min(upstream.running for upstream in upstreams[:2]) >= 3
    gate.set()
    assert all(list(stream) for stream in streams)


@pytest.mark.parametrize("failure", [RESET, Refusal(500, {}), Refusal(429, {})])
def test_a_failure_before_the_first_byte_goes_to_another_replica(client, upstreams, failure):
    upstreams[0].will([failure])
    for number in range(12):
        assert client.chat(str(number), model="pool").choices[0].message.content == "Hello there"


def test_a_prompt_is_counted_only_where_the_balance_is_tight(server, upstream):
    upstream.count, text = 100, "word " * 100
    server.customer().chat(text, model="counted", max_tokens=50)
    assert upstream.counted == 0
    assert server.customer(tokens=150).chat(text, model="counted", max_tokens=50)
    refusal = server.customer(tokens=149).post(messages=user(text), model="counted", max_tokens=50)
    assert refusal.json()["error"]["details"]["needed"] == 150


def test_a_count_is_marked_unless_it_is_exact(client, upstream):
    upstream.count = 5
    exact, rough = (
        client.http.post("/v1/messages/count_tokens", json={"model": model, "messages": user("Hi")})
        for model in ("counted", "llama")
    )
    assert exact.json() == {"input_tokens": 5}
    assert (rough.json()["estimate"], rough.headers["x-ferrule-estimate"]) == (True, "true")


def test_the_hold_without_a_count_covers_a_token_for_each_byte(server, upstreams):
    refusal = server.customer(tokens=1).post(model="llama", messages=user("龘" * 50), max_tokens=1)
    assert 150 < refusal.json()["error"]["details"]["needed"] < 300


def test_a_tokenizer_counts_as_the_model_s_template_does(tmp_path, upstream):
    model = {"upstream": upstream.url, "tokenizer": str(fetch_tokenizer(SMALL))}
    upstream.will(["One two three", end(read=None)])
    with app_in_thread(tmp_path, {}, models={"m": model}) as served:
        usage = served.customer().chat("Hello").usage
    assert (usage.prompt_tokens, usage.completion_tokens, upstream.counted) == (31, 3, 0)


def test_context_sizes_are_discovered_and_clamp_the_limit(client, upstreams):
    sizes = {m.id: m.context_length for m in client.openai.models.list()}
    assert (sizes["plain"], sizes["llama"], sizes["dead"]) == (9000, 512, None)
    client.chat(model="llama")
    assert 490 < upstreams[2].requests[0]["max_tokens"] < 512


def test_the_admin_sees_which_replicas_are_up(server):
    admin = server.customer(admin=True)

    def ups():
        [pool] = [m for m in admin.http.get("/admin/models").json()["data"] if m["id"] == "pool"]
        return list(pool["replicas"].values())

    eventually(lambda: ups() == [True, True, False])
