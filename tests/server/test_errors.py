import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core.errors import ApiError, overloaded
from ferrule.server.nesting import check_nesting
from tests.support.served import schema_format, user

PATH = "/v1/chat/completions"
MISTYPED = "Failed to deserialize the JSON body into the target type: "


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"max_tokens": "100"}, 422, MISTYPED + "max_tokens"),
        ({"messages": None}, 422, MISTYPED + "messages"),
        ({"messages": [{"role": "user", "content": 5}]}, 422, MISTYPED + "messages[0].content"),
        ({"response_format": "json"}, 422, MISTYPED + "response_format"),
        ({"response_format": {}}, 422, MISTYPED + "response_format.type"),
        ({"temperature": 3}, 400, "temperature"),
        ({"max_tokens": 0}, 400, "max_tokens"),
        ({"messages": []}, 400, "There must be at least one message"),
        ({"messages": [{"role": "king"}]}, 400, "messages[0].role"),
        ({"response_format": {"type": "xml"}}, 400, "response_format.type must be"),
        ({"response_format": {"type": "json_schema"}}, 400, "response_format of type json_schema"),
        ({"response_format": schema_format({"type": "strin"})}, 400, "Invalid schema"),
        (
            {"response_format": schema_format({"$ref": "http://127.0.0.1:1/a"})},
            400,
            "Invalid schema",
        ),
        ({"response_format": schema_format({"title": "x" * 2**20})}, 413, "A schema is larger"),
        ({"model": "nobody"}, 400, "unknown model: nobody"),
        (
            {"model": "prose", "response_format": {"type": "json_object"}},
            400,
            "prose does not accept response_format",
        ),
        (
            {"model": "objects", "response_format": schema_format({})},
            400,
            "objects does not accept response_format json_schema; use json_object",
        ),
        ({"model": "house", "messages": user(" ")}, 400, "No user message provided"),
        ({"messages": user("word " * 10_001)}, 400, "prompt is too long: 10001 tokens > "),
    ],
)
def test_a_refusal_names_its_cause_and_costs_nothing(client, fields, status, message):
    reply = client.post(stream=True, **fields)
    assert reply.status_code == status
    assert set(reply.json()["error"]) >= {"type", "message", "param", "code"}
    assert reply.json()["error"]["message"].startswith(message)
    assert client.charges() == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b'{"max_tokens": "100", "messages": [', 400),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', 400),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', 400),
        (b"{}", 422),
        (b"[]", 422),
        (b"[" * 100_000, 413),
        (b" " * (32 * 2**20 + 1), 413),
    ],
    ids=range(8),
)
def test_a_bad_body_is_refused(client, body, status):
    assert client.http.post(PATH, content=body).status_code == status


def test_checks_run_as_key_body_model_balance(server):
    poor = server.customer(tokens=0)
    wrong = {"messages": 5, "model": "nobody"}
    assert poor.http.post(PATH, json=wrong, headers={"authorization": ""}).status_code == 401
    assert poor.post(**wrong).status_code == 422
    assert "Invalid schema" in poor.post(model="nobody", response_format=schema_format(5)).text
    assert "unknown model" in poor.post(model="nobody").text
    assert poor.post().status_code == 429


def test_a_key_sees_and_uses_only_its_models(server):
    limited = server.customer(models=["HOUSE"])
    assert limited.post(model="plain").json()["error"]["type"] == "permission_error"
    assert limited.post(model="nobody").json()["error"]["details"] == ["house"]
    assert [model.id for model in limited.openai.models.list()] == ["house"]


def test_revoking_takes_effect_at_once(server, client):
    assert client.post().status_code == 200
    server.with_store(lambda store: store.keys.revoke(client.key))
    assert client.post().json()["error"]["type"] == "authentication_error"


def test_a_full_queue_is_a_503_before_the_stream(client, backend):
    backend.refusal = overloaded("The queue is full", 3)
    reply = client.post(stream=True)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "3")
    assert client.charges() == []


@pytest.mark.parametrize(("path", "status"), [("/nowhere", 404), (PATH, 405), ("/health", 200)])
def test_every_reply_carries_its_id(client, path, status):
    reply = client.http.get(path)
    assert reply.status_code == status
    assert reply.json()
    assert reply.headers["x-request-id"] == reply.headers["request-id"]


def depth(value):
    members = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else 1 + max(map(depth, members), default=0)


TRICKY = st.text('[]{}"\\a')


@given(st.recursive(TRICKY, lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner)))
def test_depth_is_measured_whatever_the_strings_hold(value):
    body = json.dumps([value]).encode()
    asyncio.run(check_nesting(body, depth(value) + 1))
    with pytest.raises(ApiError):
        asyncio.run(check_nesting(body, depth(value)))
