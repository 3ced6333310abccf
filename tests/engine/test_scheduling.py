import itertools
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from ferrule.engine.runtime import LlamaRuntime
from tests.support.puppet import Puppet
from tests.support.served import eventually, user
from tests.support.threads import engine_in_thread
from tests.support.tiny import tiny_model

STRING = {"type": "string"}


@contextmanager
def connected(customer, text="Hello", **fields):
    """A request whose client leaves at the end of the block."""
    body = json.dumps({"messages": user(text), **fields})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\nx-api-key: {customer.key}\r\n"
    with socket.create_connection(("127.0.0.1", customer.served.port)) as connection:
        connection.sendall(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
        yield connection


def rows(puppet):
    return sum(len(span.tokens) for spans in puppet.batches for span in spans)


def falls_silent(puppet, engine):
    """Whether a new request has the model to itself."""
    puppet.delay, puppet.batches = 0, []
    engine.chat("Another", max_tokens=3)
    return all(len(spans) == 1 for spans in puppet.batches[1:])


@pytest.fixture
def one_slot(tmp_path, tiny):
    puppet = Puppet(tiny)
    puppet.prefers(bytes.isalpha)
    puppet.delay = 0.01
    with engine_in_thread(tmp_path, tiny, lambda _: puppet, queue=6, slots=1) as served:
        yield puppet, served


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_while_decoding_stops_it_and_pays_for_the_tokens(engine, puppet, stream):
    puppet.prefers(bytes.isalpha)
    puppet.delay = 0.02
    with connected(engine, stream=stream):
        eventually(lambda: len(puppet.batches) > 11)
    [charge] = engine.charges()
    assert charge["status"] == "cancelled"
    assert 10 <= charge["output_tokens"] <= len(puppet.batches) < 100
    assert charge["cost"] == charge["input_tokens"] + charge["output_tokens"]
    assert falls_silent(puppet, engine)


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_in_prefill_stops_it_and_pays_for_the_prompt(engine, puppet, stream):
    puppet.delay = 0.5
    with connected(engine, "x" * 1900, stream=stream):
        eventually(lambda: puppet.batches)
    [charge] = engine.charges()
    assert (charge["cost"], charge["output_tokens"]) == (charge["input_tokens"], 0)
    assert rows(puppet) < 1900 < charge["cost"]
    assert falls_silent(puppet, engine)


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_the_queue_costs_nothing(one_slot, stream):
    puppet, served = one_slot
    first, second = served.customer(), served.customer()
    with connected(first):
        eventually(lambda: puppet.batches)
        with connected(second, "Never read", stream=stream):
            eventually(lambda: second.balance()["held"])
        assert [charge["cost"] for charge in second.charges()] == [0]
    first.chat(max_tokens=1)
    assert not any(
        b"N" in bytes(list(s[0].tokens)[6:7]) for s in puppet.batches if s[0].position == 0
    )


def test_the_queue_is_bounded_and_fair_between_accounts(one_slot):
    puppet, served = one_slot
    greedy, modest = served.customer(), served.customer()
    with connected(greedy):
        eventually(lambda: puppet.batches)
        waiting = [greedy.chat(stream=True, max_tokens=5) for _ in range(3)]
        refusal = greedy.post(stream=True)
        waiting.append(modest.chat(stream=True, max_tokens=5))
    assert (refusal.status_code, refusal.json()["error"]["type"]) == (503, "overloaded_error")
    assert refusal.headers["retry-after"]
    assert all(list(stream)[-1].usage for stream in waiting)
    order = served.sql("SELECT account FROM ledger WHERE status = 'completed' ORDER BY id")
    assert order.index((modest.id,)) <= 1
    assert len(greedy.charges()) == 4


def test_a_prefix_that_arrives_many_times_at_once_is_read_once(engine, puppet):
    puppet.delay = 0.05
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: engine.chat("x" * 1000 + str(n)), range(8)))
    assert rows(puppet) < 1400
    assert sum(reply.usage.prompt_tokens_details.cached_tokens > 1000 for reply in replies) == 7


def test_a_long_prompt_is_read_beside_a_running_stream(engine, puppet):
    puppet.prefers(bytes.isalpha)
    puppet.delay = 0.005
    with connected(engine):
        eventually(lambda: puppet.batches)
        engine.chat("x" * 1500, max_tokens=1)
    stream = puppet.batches[0][0].slot
    served = [any(span.slot == stream for span in spans) for spans in puppet.batches]
    assert sum(span.slot != stream for spans in puppet.batches for span in spans) >= 3
    # The prompt's last few rows count as a short request, which has a turn of its own.
    assert sum(not (a or b) for a, b in itertools.pairwise(served)) <= 1


class Watched(LlamaRuntime):
    refusals = 0

    def decode(self, spans):
        logits = super().decode(spans)
        Watched.refusals += logits is None
        return logits


@pytest.mark.parametrize("arch", ["llama", "mamba", "lfm2", "gemma3"])
def test_batching_caching_and_preemption_do_not_change_an_answer(tmp_path, arch):
    path = tiny_model(tmp_path / "m.gguf", arch)
    texts = [f"A start that all of them share, and then {'abcdefgh'[n] * 9}" for n in range(8)]
    pattern = {"type": "string", "pattern": "^[a-z]{110}$"}
    form = {"type": "json_schema", "json_schema": {"schema": pattern}}
    Watched.refusals = 0
    with engine_in_thread(tmp_path, path, Watched, kv_tokens=256) as served:

        def ask(customer, text):
            return customer.chat(text, response_format=form).choices[0].message.content

        alone = [ask(served.customer(), text) for text in texts]
        customer, Watched.refusals = served.customer(), 0
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(lambda text: ask(customer, text), texts))
        assert len(customer.charges()) == 8
    assert len(set(alone)) > 4
    # Logits vary a little with the batch, which now and then turns a near tie.
    assert sum(a == b for a, b in zip(alone, together, strict=True)) >= 6
    assert Watched.refusals or arch == "mamba"


@pytest.mark.parametrize("arch", ["llama", "mamba", "lfm2", "gemma3"])
def test_a_conversations_next_turn_reuses_its_cache(tmp_path, arch):
    form = {"type": "json_schema", "json_schema": {"schema": {"pattern": "^[a-z]{8}$"} | STRING}}
    with engine_in_thread(tmp_path, tiny_model(tmp_path / "m.gguf", arch), LlamaRuntime) as served:
        customer, messages, before = served.customer(), [], 0
        for turn in range(4):
            messages += user(f"Turn {turn}: " + "some words that differ; "[turn:] * 8)
            warm, cold = (
                asker.chat(messages=messages, response_format=form)
                for asker in (customer, served.customer())
            )
            assert warm.choices[0].message.content == cold.choices[0].message.content
            assert warm.usage.prompt_tokens_details.cached_tokens >= before - 12
            before = warm.usage.prompt_tokens
            # Clients seldom send back exactly what the model wrote.
            messages.append({"role": "assistant", "content": "Something else."})
