"""Real processes in front of an upstream: reloading, draining, and a database that fails."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from ferrule.config import load_config
from tests.support import postgres
from tests.support.command import ferrule, serving
from tests.support.served import eventually, free_port, user
from tests.support.upstream import end, upstream_in_thread


@pytest.fixture
def upstream():
    with upstream_in_thread() as running:
        yield running


def catalogue(upstream, more=""):
    return f'[models.remote]\nupstream = "{upstream.url}"\n{more}\n'


def at_once(customer, count):
    def ask(_):
        url, body = (
            f"{customer.served.url}/v1/chat/completions",
            {"messages": user("Hi"), "max_tokens": 93},
        )
        return httpx2.post(
            url, json=body, headers={"x-api-key": customer.key}, verify=False, timeout=60
        )

    with ThreadPoolExecutor(count) as pool:
        return [reply.status_code for reply in pool.map(ask, range(count))]


def test_balances_and_limits_hold_across_workers(tmp_path, upstream, new_database):
    config = catalogue(upstream, "[plans.slow]\nrequests_per_minute = 2")
    with serving(tmp_path, "--workers", 2, config=config, database=new_database()) as served:
        upstream.count = 7
        upstream.will([0.3, "Hi", end(written=93)])
        poor = served.customer(tokens=250)
        assert at_once(poor, 20).count(200) == 2
        assert poor.balance()["tokens"] == 50
        assert at_once(served.customer(plan="slow"), 20).count(200) == 2
        metrics = served.customer(admin=True).http.get("/metrics").text
        assert 'ferrule_tokens_total{kind="output",model="remote"} 372.0' in metrics
        assert served.run("ledger", "verify").returncode == 0
        assert sum(day["requests"] for day in json.loads(served.run("usage", "--json").stdout)) == 4


def test_an_upstream_s_models_are_discovered(tmp_path, upstream):
    with serving(tmp_path, "--upstream", upstream.url.removesuffix("/v1")) as served:
        [model] = served.customer().openai.models.list()
        assert (model.id, model.context_length) == ("remote", 9000)
        assert not served.children("ferrule.engine")
    gone = ferrule(
        "serve",
        "--upstream",
        f"http://127.0.0.1:{free_port()}",
        "--port",
        served.port,
        "--data-dir",
        tmp_path,
    )
    assert (gone.returncode, gone.stderr.splitlines()[-1][-14:]) == (1, "Is it running?")


def test_sighup_reloads_prices_plans_and_replicas_under_a_running_stream(tmp_path, upstream):
    with serving(tmp_path, config=catalogue(upstream)) as served, upstream_in_thread() as other:
        customer, gate = served.customer(), threading.Event()
        upstream.will(["Hi", gate, end()])
        stream = customer.chat(stream=True)
        (tmp_path / "ferrule.toml").write_text("[models.remote]\nupstraem = 1")
        served.process.send_signal(signal.SIGHUP)
        eventually(lambda: "upstraem" in served.log)
        more = "price = { output = 10 }\n[plans.new]\ntokens = 5"
        (tmp_path / "ferrule.toml").write_text(catalogue(other, more))
        served.process.send_signal(signal.SIGHUP)
        eventually(lambda: customer.http.get("/v1/models/remote").json()["price"]["output"] == 10)
        customer.chat()
        gate.set()
        assert list(stream)[-1].choices[0].finish_reason == "stop"
        assert ([c["cost"] for c in customer.charges()], len(other.requests)) == ([27, 9], 1)
        changed = served.run("accounts", "set", customer.name, "--plan", "new", "--json")
        assert json.loads(changed.stdout)["allowance_tokens"] == 5


def test_sigterm_lets_a_stream_finish_and_each_request_has_a_line(tmp_path, upstream):
    with serving(tmp_path, config=catalogue(upstream)) as served:
        customer = served.customer()
        upstream.will(["Hi", 1.5, end()])
        stream = customer.chat("A private matter", stream=True)
        served.process.terminate()
        assert list(stream)[-1].usage.total_tokens == 9
    [line] = [json.loads(line) for line in served.log.splitlines() if '"outcome"' in line]
    assert (line["account"], line["cost"], line["route"]) == (
        customer.name,
        9,
        "/v1/chat/completions",
    )
    assert "private" not in served.log
    assert customer.key not in served.log


@pytest.mark.usefixtures("cluster")
def test_nothing_is_served_while_the_database_is_down(tmp_path, upstream):
    with (
        postgres.cluster() as own,
        serving(tmp_path, config=catalogue(upstream), database=own.database()) as served,
    ):
        customer, gate = served.customer(), threading.Event()
        upstream.will(["Hi", gate, end()])
        stream = customer.chat(stream=True)
        own.stop()
        try:
            assert (customer.post().status_code, served.answers()) == (503, False)
            gate.set()
        finally:
            own.start()
        assert list(stream)[-1].choices[0].finish_reason == "stop"
        assert (customer.post().status_code, len(upstream.requests)) == (200, 2)
        assert [charge["cost"] for charge in customer.charges()] == [9, 9]


def test_the_example_catalogue_is_valid():
    config = load_config(Path(__file__).parents[2] / "examples" / "reseller.toml")
    levels = {model.response_format for model in config.models.values()}
    assert levels == {"json_schema", "json_object", "none"}
