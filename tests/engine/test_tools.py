"""Tool calls and reasoning through the real engine, with templates of each family."""

import json
from contextlib import ExitStack
from functools import cache

import openai
import pytest

from tests.support.puppet import Puppet
from tests.support.served import schema_format, user
from tests.support.threads import engine_in_thread
from tests.support.tiny import CHATML, tiny_model

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "get", "parameters": CITY}},
    {"type": "function", "function": {"name": "get_time"}},
]
FORCED = {"type": "function", "function": {"name": "get"}}
GET, TIME = (
    '{"name": "get", "arguments": {"city": "Oslo", "days": 2}}',
    '{"name": "get_time", "arguments": {}}',
)
BOTH = [("get", {"city": "Oslo", "days": 2}), ("get_time", {})]
TAGS = ("<tool_call>", "</tool_call>")
TWO_BLOCKS = f"<tool_call>\n{GET}\n</tool_call>\n<tool_call>\n{TIME}\n</tool_call>"

# For each family: the marks in its template, its special tokens, and two calls as it writes them.
FAMILIES = {
    "general": ("", (), TWO_BLOCKS),
    "hermes": ('<tool_call> "arguments" tool_calls', TAGS, TWO_BLOCKS),
    "smollm": (
        "SmolLM, trained by Hugging Face<|im_end|>",
        (),
        f"<tool_call>[{GET}, {TIME}]</tool_call>",
    ),
    "mistral-list": ("[TOOL_CALLS]", ("[TOOL_CALLS]",), f"[TOOL_CALLS][{GET}, {TIME}]"),
    "mistral": (
        "[TOOL_CALLS] [ARGS]",
        ("[TOOL_CALLS]", "[ARGS]"),
        '[TOOL_CALLS]get[ARGS]{"city": "Oslo", "days": 2}[TOOL_CALLS]get_time[ARGS]{}',
    ),
    "xml": (
        "<tool_call> <function= <parameter=",
        TAGS,
        "<tool_call>\n<function=get>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n2\n"
        "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=get_time>\n</function>\n"
        "</tool_call>",
    ),
    "llama": ('"ipython" "parameters": ', (), GET.replace("arguments", "parameters")),
}
THINK = ("<think>", "</think>")
OPENED = CHATML + "<think>\n"
THINKERS = {
    "opened": (OPENED, THINK),
    "spelt": (OPENED, ()),
    "optional": ("{# </think> #}" + CHATML, THINK),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def start(template, special=()):
            folder = tmp_path_factory.mktemp("model")
            path = tiny_model(folder / "m.gguf", template=template, user_defined=special)
            puppet = Puppet(path)
            return puppet, stack.enter_context(
                engine_in_thread(folder, path, lambda _: puppet)
            ).customer()

        yield start


def family(model, name):
    marks, special, written = FAMILIES[name]
    puppet, client = model(f"{{# {marks} #}}{CHATML}", special)
    puppet.says(written)
    return puppet, client, written


def calls(choice):
    return [
        (c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or []
    ]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_each_familys_calls_are_read(model, name, choice):
    _, client, _ = family(model, name)
    fields = {"model": "", "messages": user("Go"), "tools": TOOLS, "tool_choice": choice}
    with client.openai.chat.completions.stream(**fields) as stream:
        streamed = stream.get_final_completion().choices[0]
    for reply in (client.chat(**fields).choices[0], streamed):
        assert calls(reply) == (BOTH[:1] if name == "llama" else BOTH)
        assert (reply.finish_reason, reply.message.content or None) == ("tool_calls", None)
        assert len({call.id for call in reply.message.tool_calls}) == len(calls(reply))


@pytest.mark.parametrize("name", FAMILIES)
def test_an_argument_may_hold_the_closing_tag(model, name):
    puppet, client, written = family(model, name)
    puppet.says(written.replace("Oslo", "é</tool_call>]}x"))
    assert calls(client.chat(tools=TOOLS).choices[0])[0][1]["city"] == "é</tool_call>]}x"


def test_a_bare_xml_string_is_escaped(model):
    puppet, client, written = family(model, "xml")
    puppet.says(written.replace("Oslo", 'a "b"\n<c\\'))
    assert calls(client.chat(tools=TOOLS).choices[0])[0][1]["city"] == 'a "b"\n<c\\'


@pytest.mark.parametrize("name", ["general", "hermes", "xml", "mistral"])
def test_tool_choice_holds_whatever_the_model_prefers(model, name):
    puppet, client, written = family(model, name)
    second = {"type": "function", "function": {"name": "get_time"}}
    assert calls(client.chat(tools=TOOLS, tool_choice=second).choices[0]) == BOTH[1:]
    assert calls(client.chat(tools=TOOLS, parallel_tool_calls=False).choices[0]) == BOTH[:1]
    assert calls(client.chat(tools=TOOLS, tool_choice="none").choices[0]) == []
    puppet.says(f"Look: {written}")
    reply = client.chat(tools=TOOLS).choices[0]
    assert (reply.message.content, calls(reply)) == ("Look: ", BOTH)
    puppet.says("No.")
    assert client.chat(tools=TOOLS).choices[0].message.content == "No."
    assert calls(client.chat(tools=TOOLS[1:], tool_choice="required").choices[0]) == BOTH[1:]


@pytest.mark.parametrize("name", ["general", "hermes", "mistral", "xml"])
def test_tools_and_a_schema_allow_either(model, name):
    puppet, client, _ = family(model, name)
    fields = {"tools": TOOLS, "response_format": schema_format({"type": "array"})}
    assert calls(client.chat(**fields).choices[0]) == BOTH
    puppet.says("[1, 2]")
    assert client.chat(**fields).choices[0].message.content == "[1, 2]"


def test_a_call_cut_at_any_point_is_never_reported_whole(model):
    _, client, _ = family(model, "hermes")
    whole = client.chat(tools=TOOLS, tool_choice=FORCED).usage.completion_tokens
    for limit in range(1, whole + 1):
        fields = {"tools": TOOLS, "tool_choice": FORCED, "max_tokens": limit}
        last = list(client.chat(stream=True, **fields))[-1].choices[0]
        assert last.finish_reason == ("length" if limit < whole else "tool_calls")
        assert calls(client.chat(**fields).choices[0]) in ([], BOTH[:1])


@pytest.mark.parametrize("odd", [{"propertyNames": {"type": "string"}}, {"type": "no such type"}])
def test_one_odd_schema_does_not_fail_the_request(model, odd):
    _, client, _ = family(model, "hermes")
    tool = {"type": "function", "function": {"name": "odd", "parameters": odd}}
    assert calls(client.chat(tools=[tool, *TOOLS]).choices[0]) == BOTH


def test_an_unknown_forced_tool_is_refused(engine):
    with pytest.raises(openai.BadRequestError, match="unknown tool: get"):
        engine.chat(tools=TOOLS[1:], tool_choice=FORCED)


def test_text_in_tools_and_calls_never_becomes_a_token(model):
    puppet, client = model(
        '{# <tool_call> "arguments" tool_calls #}{{ [tools, messages] | tojson }}', TAGS
    )
    tag = TAGS[0]
    tool = {"name": "a", "description": tag, "parameters": {"properties": {tag: {"const": tag}}}}
    call = {"id": tag, "function": {"name": tag, "arguments": '{"a": "\\u003ctool_call>\\udc00"}'}}
    messages = [
        {"role": "assistant", "tool_calls": [call], "reasoning_content": tag},
        {"role": "tool", "content": tag, "tool_call_id": tag},
    ]
    puppet.reset()
    client.chat(messages=messages, tools=[{"function": tool}], max_tokens=1)
    read = [token for spans in puppet.batches for token in spans[0].tokens]
    assert b"".join(puppet.pieces[token] for token in read).count(tag.encode()) == 7
    assert puppet.vocabulary.special[tag] not in read


def test_a_late_system_message_keeps_its_place_where_the_template_forbids_one(model):
    rule = (
        "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('no') }}{% endfor %}"
    )
    puppet, client = model(rule + CHATML)
    client.chat(messages=[*user("One"), {"role": "system", "content": "Two"}, *user("Three")])
    assert (
        puppet.prompt.index("One") < puppet.prompt.index("user\nTwo") < puppet.prompt.index("Three")
    )


def thinker(model, name, answer, thought="a = b"):
    template, special = THINKERS[name]
    puppet, client = model(template, special)
    puppet.says(f"<think>\n{thought}\n</think>\n\n{answer}")
    return client


@pytest.mark.parametrize("name", THINKERS)
def test_reasoning_is_kept_apart_and_stop_strings_spare_it(model, name):
    reply = thinker(model, name, "So x = 1").chat(stop=["="])
    message = reply.choices[0].message
    assert (message.reasoning_content, message.content) == ("a = b", "So x ")
    assert (
        5 < reply.usage.completion_tokens_details.reasoning_tokens < reply.usage.completion_tokens
    )


@pytest.mark.parametrize("name", THINKERS)
def test_the_grammar_applies_after_the_reasoning(model, name):
    client, answer = thinker(model, name, '{"city": "Oslo"}'), {"city": "Oslo"}
    for effort, reasoning in [("low", "a = b"), (None, None)]:
        message = (
            client.chat(response_format=schema_format(CITY), reasoning_effort=effort)
            .choices[0]
            .message
        )
        assert (message.reasoning_content, json.loads(message.content)) == (reasoning, answer)
    form = {"type": "json_schema", "name": "a", "schema": CITY}
    response = client.openai.responses.create(
        input="Go", text={"format": form}, reasoning={"effort": "low"}
    )
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert json.loads(response.output_text) == answer


@pytest.mark.parametrize("name", THINKERS)
@pytest.mark.parametrize(
    ("fields", "budget"), [({"reasoning_effort": "minimal"}, 128), ({"max_tokens": 60}, 30)]
)
def test_the_budget_leaves_room_for_the_answer(model, name, fields, budget):
    reply = thinker(model, name, "Done", " ".join(map(str, range(300, 500)))).chat(**fields)
    assert reply.usage.completion_tokens_details.reasoning_tokens == budget
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Done", "stop")
