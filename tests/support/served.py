"""A Ferrule on a loopback port, and what tests do with one."""

import asyncio
import itertools
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai

from ferrule.store import open_store
from ferrule.store.accounts import NewAccount
from ferrule.store.audit import differences
from tests.support.conformance import record

_names = (f"account-{number}" for number in itertools.count())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.02)
    return result


def user(text):
    return [{"role": "user", "content": text}]


def schema_format(schema, **more):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **more}}


class Customer:
    """An account with a key."""

    def __init__(self, served, account, key):
        self.served, self.id, self.name, self.key = served, account.id, account.name, key
        headers = {"authorization": f"Bearer {key}"}
        self.http = httpx2.Client(base_url=served.url, headers=headers, timeout=300, verify=False)
        self.http.event_hooks["response"].append(record)
        self.openai = openai.OpenAI(
            base_url=f"{served.url}/v1", api_key=key, max_retries=0, http_client=self.http
        )
        self.anthropic = anthropic.Anthropic(
            base_url=served.url, api_key=key, max_retries=0, http_client=self.http
        )

    def chat(self, text="Hello", **fields):
        fields = {"model": "", "messages": user(text)} | fields
        return self.openai.chat.completions.create(**fields)

    def post(self, **fields):
        return self.http.post("/v1/chat/completions", json={"messages": user("Hello")} | fields)

    def balance(self):
        return self.http.get("/v1/balance").json()

    def charges(self):
        """The ledger's lines for this account, once nothing is held."""
        eventually(lambda: not self.served.sql("SELECT 1 FROM holds WHERE account = ?", self.id))
        columns = ["status", "cost", "input_tokens", "output_tokens"]
        sql = f"SELECT {', '.join(columns)} FROM ledger WHERE account = ? AND kind = 'charge'"
        rows = self.served.sql(f"{sql} ORDER BY id", self.id)
        return [dict(zip(columns, row, strict=True)) for row in rows]


class Served:
    def __init__(self, data_dir, database=None):
        self.data_dir = data_dir
        self.database = database or data_dir
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def with_store(self, work):
        async def run():
            async with open_store(self.database) as store:
                return await work(store)

        # In a thread, since Playwright keeps a loop running in this one.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, run()).result()

    def customer(self, tokens=10**9, models=None, name=None, **terms):
        async def make(store):
            account = await store.accounts.create(NewAccount(name or next(_names), tokens, **terms))
            return account, await store.keys.create(account.id, models=models)

        return Customer(self, *self.with_store(make))

    def sql(self, statement, *args):
        async def run(store):
            async with store.database.transaction() as tx:
                return list(map(tuple, await tx.run(statement, *args)))

        return self.with_store(run)

    def audit(self):
        return self.with_store(lambda store: differences(store.database))

    def answers(self, path="/health"):
        try:
            return httpx2.get(self.url + path, verify=False).status_code != 503
        except httpx2.TransportError:
            return False
