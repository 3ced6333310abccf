"""`ferrule serve` as real processes, and what survives their death."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import psutil
import pytest

from tests.support.command import SMALL, ferrule, serving
from tests.support.served import eventually, schema_format, user
from tests.support.tiny import tiny_model

ENDLESS = schema_format({"type": "string", "pattern": "^[a-z]{7000}$"})


def test_the_first_start_alone_prints_a_working_key(tmp_path, tiny):
    with serving(tmp_path, "--model", tiny, "--alias", "gpt-*", "--context", 512) as served:
        [key] = set(re.findall(r"fk-\w+", served.log))
        entry = httpx2.get(f"{served.url}/v1/models/GPT-4", headers={"x-api-key": key}).json()
        assert (entry["id"], entry["context_length"]) == ("tiny", 512)
        second = ferrule("serve", "--port", served.port, "--data-dir", tmp_path)
        assert second.returncode == 1
        assert "Address already in use" in second.stderr
    assert key.encode() not in b"".join(p.read_bytes() for p in tmp_path.glob("ferrule.db*"))
    (tmp_path / "log").unlink()
    with serving(tmp_path, "--model", tiny) as served:
        assert "fk-" not in served.log


def test_two_workers_never_overspend_one_balance(real_server):
    customer = real_server.customer(tokens=250)
    body = {"messages": user("Count from one to a hundred."), "max_tokens": 60}

    def ask(_):
        url = f"{real_server.url}/v1/chat/completions"
        return httpx2.post(
            url, json=body, headers={"x-api-key": customer.key}, timeout=200, verify=False
        )

    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(ask, range(20)))
    spent = [reply.json()["usage"]["total_tokens"] for reply in replies if reply.status_code == 200]
    assert {reply.status_code for reply in replies} == {200, 429}
    assert customer.balance() == {"tokens": 250 - sum(spent), "held": 0, "calls": 0}
    assert 0 < sum(spent) <= 250
    assert real_server.audit() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_charge_survives_death_just_after_the_reply(tmp_path, tiny, number):
    with serving(tmp_path, "--model", tiny) as served:
        customer = served.customer(tokens=1000)
        family = [*served.children(), served.process]
        usage = customer.chat(max_tokens=5).usage
        for process in reversed(family):
            process.send_signal(number)
    assert [charge["cost"] for charge in customer.charges()] == [usage.total_tokens]
    assert served.audit() == []


def test_a_burst_of_signals_stops_the_server(tmp_path, tiny):
    with serving(tmp_path, "--model", tiny) as served:
        for _ in range(3000):
            served.process.terminate()
    assert served.process.returncode is not None


def test_no_process_outlives_the_main_one(tmp_path, tiny):
    with serving(tmp_path, "--model", tiny) as served:
        served.customer().chat(max_tokens=2, response_format={"type": "json_object"})
        family = served.children()
        served.process.kill()
    eventually(
        lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in family)
    )


def test_killing_the_engine_fails_only_the_requests_in_flight(tmp_path):
    with (
        serving(tmp_path, "--model", SMALL, "--workers", 2) as served,
        ThreadPoolExecutor() as pool,
    ):
        listener, waiter = served.customer(), served.customer()
        whole = pool.submit(waiter.post, response_format=ENDLESS)
        eventually(lambda: waiter.balance()["held"])
        stream = listener.chat(stream=True, response_format=ENDLESS)
        for _ in range(20):
            next(stream)
        [engine] = served.children("ferrule.engine.process")
        engine.kill()
        with pytest.raises(openai.APIError, match="engine stopped"):
            list(stream)
        assert whole.result().status_code == 502
        assert waiter.balance() == {"tokens": 10**9, "held": 0, "calls": 0}
        assert listener.charges()[0]["output_tokens"] >= 19
        assert waiter.chat(max_tokens=2).choices[0].message.content


def test_models_load_on_demand_within_the_memory_bound(tmp_path):
    paths = {name: tiny_model(tmp_path / f"{name}.gguf") for name in "ab"}
    tables = "".join(f'[models.{name}]\nsource = "{name}.gguf"\n' for name in paths)
    with serving(tmp_path, config=f"limits.engine_memory_mb = 2\n{tables}") as served:
        customer, [engine] = served.customer(), served.children("ferrule.engine.process")
        for name in "aba":
            assert customer.chat(model=name, max_tokens=2).usage.completion_tokens
            mapped = {m.path for m in engine.memory_maps() if m.path.endswith(".gguf")}
            assert mapped == {str(paths[name])}
