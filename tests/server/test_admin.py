import csv

import httpx2
import pytest

from ferrule.server.admin import ROUTES
from tests.support.served import user


@pytest.fixture
def admin(server):
    return server.customer(admin=True).http


def test_every_admin_route_refuses_an_ordinary_key(client):
    for route in ROUTES:
        method = min(route.methods - {"HEAD"})
        assert client.http.request(method, route.path_format, json={}).status_code == 403


def test_an_account_s_life_through_the_admin_api(server, admin):
    def ask(model="plain"):
        body = {"model": model, "messages": user("Hi"), "max_tokens": 5}
        return httpx2.post(
            f"{server.url}/v1/messages", json=body, headers={"x-api-key": key["key"]}, verify=False
        ).status_code

    path = "/admin/accounts/Ünï/co"
    assert admin.post("/admin/accounts", json={"name": "Ünï/co"}).status_code == 201
    key = admin.post(f"{path}/keys", json={"models": ["plain"]}).json()
    assert (ask(), ask("house")) == (429, 403)
    top_ups = [admin.post(f"{path}/topups", json={"tokens": 9, "reference": "r"}) for _ in range(2)]
    assert [(r.json()["credited"], r.json()["tokens"]) for r in top_ups] == [(True, 9), (False, 9)]
    assert ask() == 200
    for suspended, status in [(True, 403), (False, 200)]:
        assert admin.patch(path, json={"suspended": suspended}).json()["suspended"] == suspended
        assert ask() == status
    admin.delete(f"/admin/keys/{key['id']}")
    assert ask() == 401
    assert admin.get("/admin/keys", params={"account": "ünï/CO"}).json()["data"][0]["revoked"]


@pytest.mark.parametrize(
    "body", [{"name": "a", "token": 1}, {"name": "a\0"}, {"name": "a", "tokens": 10**30}, {}]
)
def test_a_bad_account_is_refused(admin, body):
    assert admin.post("/admin/accounts", json=body).status_code in (400, 422)


def test_usage_is_paged_summed_and_the_caller_s_own(server, client):
    server.customer().chat()
    ids = [client.chat()._request_id for _ in range(3)]
    first = client.http.get("/v1/usage", params={"limit": 2}).json()
    second = client.http.get("/v1/usage", params={"after": first["next"]}).json()
    assert [row["id"] for row in first["data"] + second["data"]] == ids[::-1]
    assert (first["has_more"], second["has_more"]) == (True, False)
    [day] = first["days"]
    assert (day["requests"], day["cost_tokens"], day["model"]) == (3, 9, "plain")
    assert client.http.get("/v1/usage", params={"limit": "x"}).status_code == 400


def test_a_formula_in_the_csv_stays_text(server, admin):
    server.customer(name="=1+1").chat()
    text = admin.get("/admin/usage", params={"format": "csv", "account": "=1+1"}).text
    assert [row["account"] for row in csv.DictReader(text.splitlines())] == ["'=1+1"]
