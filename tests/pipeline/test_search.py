import asyncio
import json
import threading

import pytest
from aiohttp import web

from ferrule.core.events import Source
from ferrule.pipeline.search.citations import citations
from tests.support.scripted import ScriptedBackend, call
from tests.support.served import eventually, free_port, schema_format, user
from tests.support.threads import app_in_thread, in_thread

URLS = ["https://news.example/tide", "https://docs.other.example/moon"]
SEARCH = call("web_search", '{"query": ', '"high tide"}')
ANSWER = ["At six ", "[2]", ", not https://made.example/up [9]."]
ON_MESSAGES = {"type": "web_search_20250305", "name": "web_search"}


class Provider:
    """Answers as SearXNG and as Brave do."""

    def __init__(self):
        self.port, self.status, self.asked, self.text = free_port(), 200, [], ""

    async def serve(self, listening):
        app = web.Application()
        app.router.add_get("/search", self._searxng)
        app.router.add_get("/res/v1/web/search", self._brave)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        listening.set()
        try:
            await asyncio.Future()
        finally:
            await runner.cleanup()

    def _results(self, http, field):
        self.asked.append(http.query["q"])
        urls = ["javascript:alert(1)", *URLS]
        return [{"url": url, "title": "Tides &amp; moons", field: self.text} for url in urls]

    async def _searxng(self, http):
        assert http.query["format"] == "json"
        return web.json_response({"results": self._results(http, "content")}, status=self.status)

    async def _brave(self, http):
        assert http.headers["x-subscription-token"] == "secret" and int(http.query["count"]) <= 20
        reply = {"type": "search", "web": {"results": self._results(http, "description")}}
        return web.json_response(reply, status=self.status)


@pytest.fixture(scope="module", params=["searxng", "brave"])
def _searching(request, tmp_path_factory, new_database):
    provider, listening, backend = Provider(), threading.Event(), ScriptedBackend()
    url = f"http://127.0.0.1:{provider.port}"
    search = {"provider": request.param, "url": url, "api_key_env": "SEARCH_KEY"}
    folder = tmp_path_factory.mktemp("search")
    with (
        pytest.MonkeyPatch.context() as patch,
        in_thread(provider.serve(listening)),
        app_in_thread(folder, {"m": backend}, new_database(), search=search) as served,
    ):
        patch.setenv("SEARCH_KEY", "secret")
        eventually(listening.is_set)
        yield provider, backend, served
        assert served.audit() == []


@pytest.fixture
def provider(_searching):
    found = _searching[0]
    found.status, found.asked, found.text = 200, [], "The tide is high at six."
    return found


@pytest.fixture
def model(_searching):
    _searching[1].reset()
    _searching[1].will(["Let me look. ", *SEARCH], ANSWER)
    return _searching[1]


@pytest.fixture
def asker(_searching, provider, model):
    return _searching[2].customer()


def chat(asker, streamed, **fields):
    fields = {"model": "m", "messages": user("When?"), "web_search_options": {}} | fields
    if not streamed:
        return asker.openai.chat.completions.create(**fields)
    with asker.openai.chat.completions.stream(**fields) as stream:
        return stream.get_final_completion()


def respond(asker, streamed, **fields):
    fields = {"model": "m", "input": "When?", "tools": [{"type": "web_search"}]} | fields
    if not streamed:
        return asker.openai.responses.create(**fields)
    with asker.openai.responses.stream(**fields) as stream:
        return stream.get_final_response()


def message(asker, streamed, **fields):
    given = {"model": "m", "max_tokens": 500, "messages": user("When?"), "tools": [ON_MESSAGES]}
    if not streamed:
        return asker.anthropic.messages.create(**given | fields)
    with asker.anthropic.messages.stream(**given | fields) as stream:
        return stream.get_final_message()


both = pytest.mark.parametrize("streamed", [False, True])


@both
def test_chat_cites_what_was_returned_and_pays_for_every_round(asker, model, provider, streamed):
    reply = chat(asker, streamed)
    [choice] = reply.choices
    [note] = (note.url_citation for note in choice.message.annotations)
    assert (note.url, note.title) == (URLS[1], "Tides & moons")
    assert choice.message.content[note.start_index : note.end_index] == "[2]"
    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)
    assert provider.asked == ["high tide"]
    read = sum(len(m.text.split()) for job in model.jobs for m in job.request.messages)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (read, 8)
    assert [charge["cost"] for charge in asker.charges()] == [read + 8]
    assert "javascript" not in model.jobs[-1].request.messages[-1].text


@both
def test_responses_has_a_search_item_and_takes_it_back(asker, streamed):
    reply = respond(asker, streamed)
    _, search, answer = reply.output
    assert (search.type, search.status) == ("web_search_call", "completed")
    assert (search.action.query, [s.url for s in search.action.sources]) == ("high tide", URLS)
    [note] = answer.content[0].annotations
    assert (note.url, answer.content[0].text[note.start_index : note.end_index]) == (URLS[1], "[2]")
    assert respond(asker, False, previous_response_id=reply.id).status == "completed"
    again = [item.to_dict() for item in reply.output] + user("And then?")
    assert respond(asker, False, input=again).status == "completed"


@both
def test_messages_has_server_tool_blocks_and_takes_them_back(asker, streamed):
    reply = message(asker, streamed)
    _, use, result, answer = reply.content
    assert (use.type, use.input) == ("server_tool_use", {"query": "high tide"})
    assert (result.tool_use_id, [found.url for found in result.content]) == (use.id, URLS)
    assert [(c.type, c.url) for c in answer.citations] == [("web_search_result_location", URLS[1])]
    assert (reply.usage.server_tool_use.web_search_requests, reply.stop_reason) == (1, "end_turn")
    turns = [*user("When?"), {"role": "assistant", "content": reply.content}, *user("And then?")]
    assert message(asker, False, messages=turns).stop_reason == "end_turn"


@both
@pytest.mark.parametrize(("status", "code"), [(429, "too_many_requests"), (500, "unavailable")])
def test_a_failed_search_is_reported(asker, model, provider, streamed, status, code):
    provider.status = status
    model.will(*[SEARCH, ANSWER] * 3)
    said = chat(asker, streamed).choices[0].message
    assert (said.web_searches[0]["error"], said.annotations) == (code, [])
    assert respond(asker, streamed).output[0].status == "failed"
    assert message(asker, streamed).content[1].content.error_code == code
    assert "failed" in model.jobs[-1].request.messages[-1].text


def test_ten_rounds_are_the_most(asker, model, provider):
    model.will(*[SEARCH] * 10, ANSWER)
    assert chat(asker, False).choices[0].finish_reason == "stop"
    assert len(provider.asked) == 10
    assert [bool(job.arguments) for job in model.jobs] == [True] * 10 + [False]


def test_a_forced_search_is_forced_once_and_keeps_to_its_domains(asker, model):
    tool = ON_MESSAGES | {"max_uses": 1, "blocked_domains": ["other.example"]}
    choice = {"type": "tool", "name": "web_search"}
    reply = message(asker, False, tools=[tool], tool_choice=choice)
    assert [job.request.tool_choice for job in model.jobs] == ["required", "none"]
    assert [citation.url for citation in reply.content[-1].citations] == URLS[:1]


@pytest.mark.parametrize(("words", "cites"), [(1, True), (100, False)])
def test_a_hold_that_cannot_grow_brings_the_answer(_searching, model, provider, words, cites):
    provider.text = "tide " * words
    poor = _searching[2].customer(tokens=130)
    reply = chat(poor, False, max_tokens=120)
    assert reply.choices[0].finish_reason == "stop"
    assert bool(reply.choices[0].message.annotations) == cites
    assert not model.jobs[-1].arguments
    assert poor.charges()[0]["cost"] == reply.usage.total_tokens
    assert poor.balance()["tokens"] == 130 - reply.usage.total_tokens


def test_the_rounds_share_the_output_limit(asker):
    reply = chat(asker, False, max_tokens=6)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 6)


def test_a_schema_holds_after_a_search(asker, model):
    model.will(SEARCH, ['{"hour": "six"}'], ['{"hour": 6}'])
    form = schema_format({"properties": {"hour": {"type": "integer"}}})
    said = chat(asker, False, response_format=form).choices[0].message
    assert json.loads(said.content) == {"hour": 6}
    assert [note.url_citation.url for note in said.annotations] == URLS


def test_the_callers_tool_of_the_same_name_stays_the_callers(asker, model, provider):
    model.will(call("web_search_", '{"query": "tide"}'), call("web_search"))
    reply = chat(asker, False, tools=[{"type": "function", "function": {"name": "web_search"}}])
    assert [made.function.name for made in reply.choices[0].message.tool_calls] == ["web_search"]
    assert provider.asked == ["tide"]


def test_without_a_provider_only_a_demand_is_refused(client):
    for asked in ({"web_search": True}, {"web_search_options": {}}):
        refusal = client.post(**asked)
        assert refusal.status_code == 400 and "[search]" in refusal.text
    assert not client.openai.models.list().data[0].capabilities["web_search"]


def test_a_url_that_only_starts_like_a_source_is_not_cited():
    sources = [Source(url, "", "") for url in URLS]
    found = citations(f"See {URLS[0]}s/more and {URLS[1]}.", sources, is_json=False)
    assert [cited.source.url for cited in found] == URLS[1:]
