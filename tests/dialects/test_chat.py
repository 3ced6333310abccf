import json
import re
import threading

import openai
import pytest
from hypothesis import HealthCheck, given, settings

from ferrule.core.errors import ApiError
from ferrule.core.request import Sampling
from ferrule.server import answering
from tests.support.served import schema_format, user
from tests.support.wire import SCRIPTS


def test_a_reply_has_every_stated_field(client):
    reply = client.post(model="CLAUDE-x", n=3, user=None, unknown={"a": 1}, stop=None)
    body = reply.json()
    assert body["id"] == f"chatcmpl-{reply.headers['x-request-id']}"
    assert re.fullmatch("chatcmpl-[0-9a-f]{32}", body["id"])
    assert body["model"] == "CLAUDE-x"
    [choice] = body["choices"]
    assert choice["message"] == {
        "role": "assistant",
        "content": "Hello there",
        "reasoning_content": None,
        "refusal": None,
    }
    assert body["usage"] == {
        "prompt_tokens": 1,
        "completion_tokens": 2,
        "total_tokens": 3,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }


def test_a_stream_ends_with_reason_usage_and_done(client):
    *frames, done, _ = client.post(stream=True).text.split("\n\n")
    chunks = [json.loads(frame.removeprefix("data: ")) for frame in frames]
    assert done == "data: [DONE]"
    assert sum("role" in chunk["choices"][0]["delta"] for chunk in chunks) == 1
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"
    assert chunks[-1]["usage"]["total_tokens"] == 3


def test_a_failure_in_a_stream_is_an_error_and_no_ending(client, backend):
    backend.will(["Half", ApiError(502, "It broke")])
    assert "[DONE]" not in client.post(stream=True).text
    with pytest.raises(openai.APIError, match="It broke"):
        list(client.chat(stream=True))


def test_a_silent_stream_is_kept_alive(client, backend, monkeypatch):
    monkeypatch.setattr(answering, "KEEP_ALIVE_SECONDS", 0.05)
    backend.queued = threading.Event()
    body = {"messages": user("Hello"), "stream": True}
    with client.http.stream("POST", "/v1/chat/completions", json=body) as reply:
        lines = reply.iter_lines()
        assert [next(line for line in lines if line.startswith(":")) for _ in range(2)]
        backend.queued.set()
        assert "data: [DONE]" in list(lines)


def test_a_house_model_reads_its_instructions_first_and_is_always_strict(client, backend):
    backend.will(["{}"])
    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}]
    messages = [{"role": "developer", "content": parts}, *user("Hello")]
    form = schema_format({}, strict=False)
    reply = client.chat(model="house", messages=messages, response_format=form)
    request = backend.jobs[0].request
    assert request.messages[0].text == "You are Acme's assistant.\n\nBe\nbrief."
    assert request.format.strict
    assert reply.usage.prompt_tokens == 7


def test_sampling_defaults_depend_on_the_model_and_the_mode(client, backend):
    backend.will(["{}"])
    client.chat(model="prose", top_p=0.5)
    client.chat(response_format={"type": "json_object"}, presence_penalty=1)
    assert [job.request.sampling for job in backend.jobs] == [
        Sampling(temperature=0.3, top_p=0.5),
        Sampling(temperature=0),
    ]


def test_the_output_limit_is_clamped_to_the_context(client, backend):
    client.chat()
    client.chat(max_completion_tokens=10**12)
    assert backend.limits == [4096, 9999]


def test_the_catalogue_tells_what_each_model_takes(client):
    models = {model.id: model for model in client.openai.models.list()}
    modes = {
        name: [models[name].capabilities[mode] for mode in ("response_format", "json_schema")]
        for name in ("plain", "objects", "prose")
    }
    assert modes == {"plain": [True, True], "objects": [True, False], "prose": [False, False]}
    assert client.openai.models.retrieve("org/priced").price["output"] == 2.5


@settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SCRIPTS)
def test_a_folded_stream_equals_the_unstreamed_reply(client, backend, script):
    def essence(reply):
        [choice] = reply.choices
        message = choice.message
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or []]
        reasoning = getattr(message, "reasoning_content", None)
        return message.content or "", reasoning, calls, choice.finish_reason, reply.usage

    backend.will(script)
    tools = [{"type": "function", "function": {"name": name}} for name in ("first", "second")]
    fields = {"model": "", "messages": user("Hello"), "tools": tools}
    with client.openai.chat.completions.stream(**fields) as stream:
        assert essence(stream.get_final_completion()) == essence(client.chat(**fields))
