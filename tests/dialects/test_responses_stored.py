import threading
import time

import openai
import pytest

from ferrule.core.events import Reasoning
from ferrule.core.request import Message
from tests.dialects.test_responses import TOOLS, checked, create, given_to
from tests.support.scripted import ScriptedBackend, call
from tests.support.served import user
from tests.support.threads import app_in_thread
from tests.support.wire import check_openai


def texts(backend):
    return [message.text for message in given_to(backend).messages]


def stored_bytes(client):
    size = "length(input) + length(output) + coalesce(length(body), 0)"
    [(rows,)] = client.served.sql(
        f"SELECT coalesce(sum({size}), 0) FROM responses WHERE account = ?", client.id
    )
    assert client.served.sql("SELECT bytes FROM response_totals WHERE account = ?", client.id) == [
        (rows,)
    ]
    return rows


def assert_unknown(client, response):
    responses = client.openai.responses
    for read in (responses.retrieve, responses.input_items.list, responses.delete):
        with pytest.raises(openai.NotFoundError):
            read(response.id)
    with pytest.raises(openai.NotFoundError):
        create(client, [{"type": "item_reference", "id": response.output[0].id}])
    with pytest.raises(openai.BadRequestError, match=r"Previous response .* not found"):
        create(client, previous_response_id=response.id)


def test_a_conversation_continues_without_its_instructions(client, backend):
    backend.will([Reasoning("Hm"), *call("first")], ["Done"])
    first = create(client, "Go", instructions="Be brief", tools=TOOLS)
    id = first.output[1].call_id
    result = {"type": "function_call_output", "call_id": id, "output": "42"}
    second = create(client, [result], previous_response_id=first.id)
    create(client, "Thanks", previous_response_id=second.id)
    assert texts(backend) == ["Go", "", "42", "Done", "Thanks"]
    _, calling, answer, *_ = given_to(backend).messages
    assert (calling.reasoning, calling.calls[0].id, answer.call_id) == ("Hm", id, id)


def test_a_response_is_stored_by_the_time_its_last_event_arrives(client):
    for event in map(checked, client.openai.responses.create(input="Hi", stream=True)):
        if event.type == "response.completed":
            assert client.openai.responses.retrieve(event.response.id) == event.response
    assert event.type == "response.completed"


def test_a_reference_stands_for_a_stored_item(client, backend):
    [item] = create(client).output
    create(client, [*user("Hi"), {"id": item.id}, *user("Again")])
    assert given_to(backend).messages[1] == Message("assistant", "Hello there")


def test_only_its_account_can_reach_a_response(client, server):
    response = create(client)
    assert_unknown(server.customer(), response)
    assert client.openai.responses.retrieve(response.id) == response


def test_store_false_keeps_nothing(client):
    assert_unknown(client, create(client, store=False))


def test_input_items_are_paged(client):
    first = create(client, [item for n in range(3) for item in user(str(n))])
    second = create(client, "last", previous_response_id=first.id)
    said = ["0", "1", "2", "Hello there", "last"]
    page = client.openai.responses.input_items.list(second.id, limit=2)
    assert check_openai("ResponseItemList", page.to_dict())["has_more"]
    assert [item.content[0].text for item in page] == said[::-1]
    page = client.openai.responses.input_items.list(second.id, limit=2, order="asc")
    assert [item.content[0].text for item in page] == said
    with pytest.raises(openai.BadRequestError, match="limit"):
        client.openai.responses.input_items.list(second.id, limit=0)


def test_deleting_spares_later_turns_until_they_go_too(client, backend):
    first = create(client, "One")
    second = create(client, "Two", previous_response_id=first.id)
    client.openai.responses.delete(first.id)
    assert_unknown(client, first)
    create(client, "Three", previous_response_id=second.id, store=False)
    assert texts(backend)[::2] == ["One", "Two", "Three"]
    client.openai.responses.delete(second.id)
    assert stored_bytes(client) == 0


def test_deleting_the_previous_response_during_a_reply_loses_nothing(client, backend):
    first = create(client, "One")
    backend.queued = threading.Event()
    events = client.openai.responses.create(input="Two", previous_response_id=first.id, stream=True)
    client.openai.responses.delete(first.id)
    backend.queued.set()
    *_, last = map(checked, events)
    create(client, "Three", previous_response_id=last.response.id)
    assert texts(backend)[::2] == ["One", "Two", "Three"]


def test_a_turn_is_stored_once_however_long_the_conversation(client):
    last = create(client, "x" * 100_000)
    for _ in range(5):
        last = create(client, previous_response_id=last.id)
    assert stored_bytes(client) < 120_000


def test_responses_expire(client, server):
    response = create(client)
    [(expires,)] = server.sql("SELECT expires FROM responses WHERE id = ?", response.id)
    assert round((expires - response.created_at) / 86_400) == 30
    server.sql("UPDATE responses SET expires = 1 WHERE id = ?", response.id)
    assert_unknown(client, response)
    server.with_store(lambda store: store.responses.sweep(time.time()))
    assert stored_bytes(client) == 0


def test_storage_and_conversations_are_bounded(tmp_path):
    limits = {"stored_response_bytes": 20_000, "body_bytes": 9_000}
    with app_in_thread(tmp_path, {"plain": ScriptedBackend()}, limits=limits) as server:
        client, other = server.customer(), server.customer()
        spared = create(other)
        first, *_, last = (create(client, "x" * 5_000) for _ in range(6))
        assert 10_000 < stored_bytes(client) <= 20_000
        assert_unknown(client, first)
        assert other.openai.responses.retrieve(spared.id) == spared
        with pytest.raises(openai.APIStatusError, match="body_bytes"):
            create(client, "x" * 5_000, previous_response_id=last.id)
        [item] = client.openai.responses.input_items.list(last.id)
        with pytest.raises(openai.APIStatusError, match="body_bytes"):
            create(client, [{"id": item.id}] * 2)
