"""Mixed requests over two servers on one database, while clients, upstreams and processes fail.

uv run python -m tests.faults.run [--requests 10000] [--postgres]
"""

import argparse
import asyncio
import itertools
import json
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import aiohttp

from tests.support import postgres
from tests.support.command import serving
from tests.support.served import eventually, schema_format, user
from tests.support.upstream import RESET, Refusal, end, upstream_in_thread
from tests.support.wire import sse_data

CATALOGUE = """
[models.priced]
upstream = "{url}"
price = {{ input = 2, output = 3 }}
[models.coder]
upstream = "{url}"
billing = "calls"
[plans.small]
tokens = 20000
calls = 50
"""
PATHS = ["chat/completions", "responses", "messages"]
FATES = ["fine"] * 12 + ["json", "invalid", "reset", "error", "leave", "leave"]


def script(body):
    fate, count = body["messages"][0]["content"].split()
    words = [step for _ in range(int(count)) for step in ("word ", 0.002)]
    return {
        "json": ["{}", end(written=1)],
        "reset": [*words, RESET],
        "error": [Refusal(500, {})],
        "leave": [*words, 0.3, end()],
    }.get(fate, [*words, end(read=5 + int(count), written=int(count))])


def plan_request(chance):
    fate, path = chance.choice(FATES), chance.choice(PATHS)
    body = {"model": chance.choice(["priced"] * 5 + ["coder"]), "stream": chance.random() < 0.5}
    body |= dict.fromkeys(["messages", "input"], user(f"{fate} {chance.randint(1, 12)}"))
    body |= {"max_tokens": 40, "max_output_tokens": 40}
    if fate in ("json", "invalid"):
        path, body["response_format"] = PATHS[0], schema_format({"type": "object"})
    return path, body, aiohttp.ClientTimeout(total=0.15 if fate == "leave" else 60)


def final_usage(text, streamed):
    """What a reply says that it used, if it ended normally."""
    for value in (sse_data(text) if streamed else [json.loads(text)])[::-1][:2]:
        if value.get("type") in ("error", "response.failed") or value.get("error"):
            return None
        if usage := value.get("response", value).get("usage"):
            read = usage.get("prompt_tokens", usage.get("input_tokens"))
            return read, usage.get("completion_tokens", usage.get("output_tokens"))
    return None


class Run:
    def __init__(self, servers, keys, faults, requests, seed):
        self._servers, self._keys, self._faults = servers, keys, faults
        self._chance, self._requests = random.Random(seed), requests
        self._sent = 0
        self.completed, self.outcomes = {}, Counter()

    async def run(self):
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(self._break_things(), *(self._client(session) for _ in range(24)))

    async def _break_things(self):
        for number, fault in enumerate(self._faults, start=1):
            while self._sent < self._requests * number // (len(self._faults) + 1):
                await asyncio.sleep(0.01)
            await asyncio.to_thread(fault)

    async def _client(self, session):
        while self._sent < self._requests:
            self._sent += 1
            try:
                outcome = await self._ask(session)
            except (aiohttp.ClientError, TimeoutError) as error:
                outcome = "left" if isinstance(error, TimeoutError) else "connection lost"
            self.outcomes[outcome] += 1
            # Or most of the run would be spent on refusals while something restarts.
            await asyncio.sleep(0.3 if outcome in ("connection lost", 503) else 0)

    async def _ask(self, session):
        path, body, timeout = plan_request(self._chance)
        url = f"{self._chance.choice(self._servers).url}/v1/{path}"
        headers = {"x-api-key": self._chance.choice(self._keys)}
        async with session.post(url, json=body, headers=headers, timeout=timeout) as reply:
            text = await reply.text()
        if reply.status != 200:
            return reply.status
        if not (usage := final_usage(text, body["stream"])):
            return "error event"
        cost = 1 if body["model"] == "coder" else 2 * usage[0] + 3 * usage[1]
        self.completed[reply.headers["x-request-id"]] = cost
        return "completed"


def fault_run(folder, cluster, requests, rounds, seed=0, wait_for_leases=True):
    with ExitStack() as stack:
        upstream = stack.enter_context(upstream_in_thread())
        upstream.script = script
        database, servers, faults = cluster.database() if cluster else folder, [], []
        for name in "ab":
            (own := folder / name).mkdir()
            config = CATALOGUE.format(url=upstream.url)
            servers.append(stack.enter_context(serving(own, config=config, database=database)))
            faults.append(
                lambda s=servers[-1]: (s.kill(), s.start("--config", s.data_dir / "ferrule.toml"))
            )
        faults += [lambda: (cluster.stop(), cluster.start())] if cluster else []
        first = servers[0]
        accounts = [(10**9, 10**6, None)] * 3 + [(requests * 3, 9, None), (requests, 0, "small")]
        keys = [
            first.customer(tokens, calls=calls, plan=plan).key for tokens, calls, plan in accounts
        ]
        run = Run(servers, keys, list(itertools.chain(*[faults] * rounds)), requests, seed)
        asyncio.run(run.run())
        if not wait_for_leases:
            first.sql("UPDATE holds SET expires = 0")
        eventually(lambda: time.sleep(0.3) or not first.sql("SELECT 1 FROM holds"), 60)
        return run.outcomes, check(first, run)


def check(served, run):
    rows = served.sql("SELECT request, status, cost FROM ledger WHERE kind = 'charge'")
    charges = {request: (status, cost) for request, status, cost in rows}
    assert len(charges) == len(rows)
    assert all(charges.get(id) == ("completed", cost) for id, cost in run.completed.items())
    for account in served.with_store(lambda store: store.accounts.all()):
        assert (account.tokens.held, account.calls.held, account.in_flight) == (0, 0, 0)
        assert min(account.tokens.available, account.calls.available) >= 0
    assert served.run("ledger", "verify").returncode == 0
    assert 500 not in run.outcomes
    return Counter(status for _, status, _ in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--postgres", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        cluster = stack.enter_context(postgres.cluster()) if args.postgres else None
        seen, charged = fault_run(Path(folder), cluster, args.requests, 3)
    print(f"Every check holds.\nClients saw {dict(seen)}\nThe ledger has {dict(charged)}")


if __name__ == "__main__":
    main()
