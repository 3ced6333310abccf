import threading
import time

import openai
import pytest

from ferrule.core.errors import ApiError
from ferrule.core.events import Finish, Usage
from tests.support.served import eventually


def test_prices_are_exact_and_rounded_up_once(server, backend):
    customer = server.customer(tokens=1000)
    backend.will([Finish("stop", Usage(input=41, cached=30, output=3))])
    customer.chat("word " * 41, model="org/priced", max_tokens=10)
    assert customer.balance() == {"tokens": 1000 - 16, "held": 0, "calls": 0}


def test_the_hold_must_fit_even_where_the_answer_would(server):
    reply = server.customer(tokens=100).post(max_tokens=100)
    error = reply.json()["error"]
    assert (error["message"], error["code"]) == ("Quota exceeded", "insufficient_quota")
    assert (error["details"]["needed"], error["details"]["available"]) == (101, 100)
    assert "max_tokens" in error["details"]["hint"]
    assert reply.headers["x-should-retry"] == "false"


def test_requests_with_no_limit_hold_only_the_default(server, backend):
    customer, gate = server.customer(tokens=10_000), threading.Event()
    backend.will([gate, "Done"])
    streams = [customer.chat(stream=True) for _ in range(2)]
    assert customer.balance() == {"tokens": 10_000 - 8194, "held": 8194, "calls": 0}
    third = customer.post()
    assert (third.json()["error"]["code"], third.headers["retry-after"]) == ("balance_held", "1")
    gate.set()
    assert all(list(stream) for stream in streams)
    assert customer.balance()["tokens"] == 10_000 - 4


def test_no_more_is_charged_than_was_held(client, backend):
    backend.will([Finish("stop", Usage(input=500, output=500))])
    client.chat(max_tokens=9)
    assert client.charges()[0]["cost"] == 10


def test_leaving_after_ten_chunks_pays_for_them(client, backend):
    backend.will(["word "] * 10 + [threading.Event()])
    with client.chat(stream=True) as stream:
        assert len([next(stream) for _ in range(11)]) == 11
    assert [(c["status"], c["cost"]) for c in client.charges()] == [("cancelled", 11)]
    assert backend.running == 0


@pytest.mark.parametrize(("stream", "cost"), [(False, 0), (True, 3)])
@pytest.mark.parametrize("failure", [ApiError(502, "It broke"), KeyError("a bug")])
def test_a_failure_costs_only_what_reached_the_caller(client, backend, stream, cost, failure):
    backend.will(["one", "two", failure])
    assert "api_error" in client.post(stream=stream).text
    assert [(c["status"], c["cost"]) for c in client.charges()] == [("failed", cost)]


def test_an_unmetered_account_has_no_balance_and_a_record(server):
    customer = server.customer(tokens=0, unmetered=True)
    customer.chat()
    assert customer.balance() == {"tokens": None, "held": 0, "calls": None}
    assert customer.charges()[0]["cost"] == 3


def test_a_lapsed_lease_settles_at_what_was_delivered_and_fails_the_request(
    server, client, backend
):
    gate = threading.Event()
    backend.will(["one", "two", gate, "three"])
    stream = client.chat(stream=True)
    eventually(lambda: server.sql("SELECT 1 FROM holds WHERE account = ? AND cost = 3", client.id))
    server.with_store(lambda store: store.ledger.expire(time.time() + 60))
    gate.set()
    with pytest.raises(openai.APIError, match="lapsed"):
        list(stream)
    assert [(c["status"], c["cost"]) for c in client.charges()] == [("expired", 3)]
