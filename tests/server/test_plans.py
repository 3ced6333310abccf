import threading
from datetime import UTC, datetime

import pytest

from ferrule.config import Plan


def admin_of(server):
    return server.customer(admin=True).http


def test_an_allowance_is_spent_first_and_renews_without_carrying_over(server):
    customer = server.customer(tokens=50, plan="daily")
    customer.chat(max_tokens=120)
    assert customer.balance() == {"tokens": 147, "held": 0, "calls": 2}
    server.sql("UPDATE accounts SET renews_at = 1 WHERE id = ?", customer.id)
    assert customer.balance()["tokens"] == 150


def test_a_hold_that_spans_a_renewal_does_not_touch_the_new_allowance(server, backend):
    customer, gate = server.customer(tokens=50, plan="daily"), threading.Event()
    backend.will([gate, "Done"])
    stream = customer.chat(max_tokens=119, stream=True)
    server.sql("UPDATE accounts SET renews_at = 1 WHERE id = ?", customer.id)
    assert customer.balance()["tokens"] == 130
    gate.set()
    list(stream)
    assert customer.balance() == {"tokens": 150, "held": 0, "calls": 2}


@pytest.mark.parametrize(
    ("period", "now", "then"),
    [("day", "2028-02-28T23:59", "2028-02-29"), ("month", "2027-12-31T00:00", "2028-01-01")],
)
def test_periods_end_at_midnight_utc(period, now, then):
    now, then = (datetime.fromisoformat(t).replace(tzinfo=UTC).timestamp() for t in (now, then))
    assert Plan(period=period).renews_after(now) == then


def test_a_model_billed_by_the_call_takes_no_tokens(server, backend):
    customer = server.customer(tokens=0, plan="daily")
    backend.will([KeyError("a bug")], ["Hello"])
    assert [customer.post(model="coder").status_code for _ in range(4)] == [500, 200, 200, 429]
    assert customer.balance() == {"tokens": 100, "held": 0, "calls": 0}


def test_the_rate_limit_says_when_to_come_back(server):
    customer = server.customer(plan="slow")
    replies = [customer.post() for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 1 <= int(replies[-1].headers["retry-after"]) <= 20
    assert len(customer.charges()) == 3


def test_an_account_s_own_concurrency_limit(server, backend):
    customer, gate = server.customer(), threading.Event()
    admin_of(server).patch(f"/admin/accounts/{customer.name}", json={"concurrent": 1})
    backend.will([gate, "Done"])
    stream = customer.chat(stream=True)
    assert "1 requests at once" in customer.post().json()["error"]["message"]
    gate.set()
    list(stream)
    assert customer.post().status_code == 200


def test_a_change_of_plan_replaces_the_allowance(server):
    customer, admin = server.customer(tokens=0, plan="daily"), admin_of(server)
    customer.chat(max_tokens=5)
    path = f"/admin/accounts/{customer.name}"
    totals = [admin.patch(path, json={"plan": plan}).json()["tokens"] for plan in ("daily", None)]
    assert totals == [97, 0]
    assert "daily" in admin.patch(path, json={"plan": "dayly"}).json()["error"]["message"]
