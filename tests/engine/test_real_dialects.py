"""Each dialect's official SDK against a real model, streamed and not."""

import json

import pytest
from pydantic import BaseModel

from tests.support.served import schema_format, user

NOTE = "Extract the person: Ada is 36."
QUESTION = "What is the weather in Oslo?"
RESULT = "It is 17 degrees and sunny."
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "The city's name"}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "get_weather", "description": "The weather in a city"}
CHAT_TOOLS = [{"type": "function", "function": WEATHER | {"parameters": CITY}}]
RESPONSES_TOOLS = [{"type": "function", "parameters": CITY} | WEATHER]
MESSAGES_TOOLS = [WEATHER | {"input_schema": CITY}]

both_ways = pytest.mark.parametrize("streamed", [False, True])


class Person(BaseModel):
    name: str
    age: int


def ask(api, streamed, final, parse=False, **fields):
    fields = {"model": "", "extra_body": {"temperature": 0}} | fields
    if not streamed:
        return (api.parse if parse else api.create)(**fields)
    with api.stream(**fields) as stream:
        return getattr(stream, f"get_final_{final}")()


def chat(real, streamed, **fields):
    return ask(real.openai.chat.completions, streamed, "completion", max_tokens=100, **fields)


def respond(real, streamed, **fields):
    return ask(real.openai.responses, streamed, "response", max_output_tokens=100, **fields)


def message(real, streamed, **fields):
    return ask(real.anthropic.messages, streamed, "message", max_tokens=100, **fields)


@both_ways
def test_chat_parse_and_json_object(real, streamed):
    reply = chat(real, streamed, parse=True, messages=user(NOTE), response_format=Person)
    assert reply.choices[0].message.parsed == Person(name="Ada", age=36)
    asked = user('Write the JSON object {"name": "Ada", "age": 36}.')
    reply = chat(real, streamed, messages=asked, response_format={"type": "json_object"})
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


@both_ways
def test_responses_parse(real, streamed):
    response = respond(real, streamed, parse=True, input=NOTE, text_format=Person)
    assert response.output_parsed == Person(name="Ada", age=36)


@both_ways
def test_messages_parse(real, streamed):
    reply = message(real, streamed, parse=True, messages=user(NOTE), output_format=Person)
    assert reply.parsed_output == Person(name="Ada", age=36)


@both_ways
def test_a_forced_tool_on_messages_is_a_schema(real, streamed):
    tools = [{"name": "record", "input_schema": Person.model_json_schema()}]
    choice = {"type": "tool", "name": "record"}
    [block] = message(real, streamed, messages=user(NOTE), tools=tools, tool_choice=choice).content
    assert Person(**block.input) == Person(name="Ada", age=36)


@both_ways
def test_a_tool_loop_on_chat(real, streamed):
    fields = {"messages": user(QUESTION), "tools": CHAT_TOOLS, "parallel_tool_calls": False}
    first = chat(real, streamed, tool_choice="required", **fields).choices[0].message
    [call] = first.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    fields["messages"] += [first, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    assert "17" in chat(real, streamed, **fields).choices[0].message.content


@both_ways
def test_a_tool_loop_on_responses(real, streamed):
    fields = {"tools": RESPONSES_TOOLS, "parallel_tool_calls": False}
    first = respond(real, streamed, input=QUESTION, tool_choice="required", **fields)
    [call] = first.output
    assert json.loads(call.arguments) == {"city": "Oslo"}
    result = [{"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    second = respond(real, streamed, input=result, previous_response_id=first.id, **fields)
    assert "17" in second.output_text


@both_ways
def test_a_tool_loop_on_messages(real, streamed):
    fields = {"messages": user(QUESTION), "tools": MESSAGES_TOOLS}
    choice = {"type": "any", "disable_parallel_tool_use": True}
    [call] = message(real, streamed, tool_choice=choice, **fields).content
    assert call.input == {"city": "Oslo"}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    fields["messages"] += [{"role": "assistant", "content": [call]}, *user([result])]
    assert "17" in message(real, streamed, **fields).content[0].text


def test_a_prefill_is_continued(real):
    messages = [*user("Count to five."), {"role": "assistant", "content": "1, 2, 3,"}]
    assert message(real, False, messages=messages).content[0].text.startswith(" 4")


@pytest.mark.parametrize("extras", [0, 1, 2])
def test_the_count_is_what_is_then_billed(real, extras):
    form = {"type": "json_schema", "schema": CITY}
    cases = [
        (
            "chat/completions",
            "count_tokens",
            "messages",
            CHAT_TOOLS,
            "response_format",
            schema_format(CITY),
        ),
        (
            "responses",
            "input_tokens",
            "input",
            RESPONSES_TOOLS,
            "text",
            {"format": form | {"name": "a"}},
        ),
        ("messages", "count_tokens", "messages", MESSAGES_TOOLS, "output_config", {"format": form}),
    ]
    counts = []
    for route, counter, content, tools, key, value in cases:
        body = dict([(content, user(QUESTION)), (key, value), ("tools", tools)][: extras + 1])
        counts.append(real.http.post(f"/v1/{route}/{counter}", json=body).json()["input_tokens"])
        real.http.post(f"/v1/{route}", json=body | {"max_tokens": 1, "max_output_tokens": 1})
    assert [charge["input_tokens"] for charge in real.charges()] == counts
    assert len(set(counts)) == 1
