"""Ferrule in front of an instant upstream, with the ledger on. It needs `wrk`."""

import argparse
import asyncio
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import aiohttp
import psutil
from servers import ferrule_with, serving

PATHS = ["chat/completions", "responses", "messages"]
LINE = "Some words, and (a few) marks of <b>ordinary</b> text[1].\n"
"""Twenty tokens or so."""


def wrk(client, path=PATHS[0], stream=False, tokens=20, connections=32, seconds=3):
    """Requests a second, and the median latency in ms."""
    messages = [{"role": "user", "content": LINE * (tokens // 20)}]
    body = {
        "model": "m",
        "stream": stream,
        "input" if path == "responses" else "messages": messages,
    }
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(body)}]==]\n')
        script.flush()
        headers = [
            "-H",
            f"Authorization: Bearer {client.key}",
            "-H",
            "Content-Type: application/json",
        ]
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "--latency", "--timeout", "30"]
        url = f"{client.base_url}/v1/{path}"
        report = subprocess.check_output(
            ["wrk", *options, *headers, "-s", script.name, url], text=True
        )
    assert "Non-2xx" not in report, report
    time, unit = re.search(r"50%\s+([\d.]+)(\w+)", report).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])
    return rate, float(time) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


@contextmanager
def upstream():
    options = ["--interface", "asginl", "--backlog", 4096, "--working-dir", Path(__file__).parent]
    with (
        tempfile.TemporaryDirectory() as home,
        serving([sys.executable, "-m", "granian", *options, "instant:app"], home) as client,
    ):
        yield client


def front(direct, database=""):
    tables = "".join(f'[models.{m}]\nupstream = "{direct.base_url}"\n' for m in ("m", "slow"))
    return ferrule_with(tables, FERRULE_DATABASE_URL=database)


@contextmanager
def litellm(program, direct):
    target = {"model": "openai/m", "api_base": f"{direct.base_url}/v1", "api_key": "none"}
    config = {"model_list": [{"model_name": "m", "litellm_params": target}]}
    config["general_settings"] = {"master_key": (key := "sk-benchmark-0123456789abcdef")}
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "DO_NOT_TRACK": "1"}
    with tempfile.TemporaryDirectory() as home:
        (file := Path(home, "config.yaml")).write_text(json.dumps(config))
        command = [program, "--config", file, "--telemetry", "False"]
        with serving(command, home, key, "/health/liveliness", **offline) as client:
            yield client


def megabytes(client):
    main = psutil.Process(client.process.pid)
    return sum(p.memory_info().rss for p in [main, *main.children(recursive=True)]) / 1e6


def beside_litellm(direct, args):
    with front(direct) as ours, litellm(args.litellm, direct) as peer:
        servers = {"direct": direct, "Ferrule": ours, "LiteLLM": peer}
        rounds = [
            {name: (wrk(c)[0], wrk(c, connections=1, seconds=2)[1]) for name, c in servers.items()}
            for _ in range(4)
        ][1:]
    rate, wait = ({name: median(r[name][n] for r in rounds) for name in servers} for n in (0, 1))
    added = {name: wait[name] - wait["direct"] for name in servers}
    for name in ("Ferrule", "LiteLLM"):
        print(f"{name}: {rate[name]:.0f} requests/s, {added[name]:.2f} ms added")
    print(f"{rate['Ferrule'] / rate['LiteLLM']:.1f} times the rate", end=", ")
    print(f"1/{added['LiteLLM'] / added['Ferrule']:.1f} of the latency")


def dialects(direct, args):
    cases = [(tokens, stream) for tokens in (100, 50_000) for stream in (False, True)]
    print("requests/s at (tokens, streamed):", *cases)
    for database in ["", *filter(None, [args.postgres])]:
        with front(direct, database) as ours:
            for path in PATHS:
                rates = (wrk(ours, path, stream, tokens, seconds=2)[0] for tokens, stream in cases)
                print("PostgreSQL" if database else "SQLite", path, *map(round, rates))
            print(f"one at a time: {wrk(ours, connections=1, seconds=2)[1]:.2f} ms")


def streams(direct, _):
    async def one(session, url):
        body = {"model": "slow", "stream": True, "messages": [{"role": "user", "content": LINE}]}
        async with session.post(url, json=body) as reply:
            return (await reply.read()).endswith(b"[DONE]\n\n")

    async def many(ours):
        connector, peak, held = aiohttp.TCPConnector(limit=0), 0, 0
        async with aiohttp.ClientSession(
            connector=connector, headers={"x-api-key": ours.key}
        ) as session:
            every = asyncio.gather(
                *(one(session, f"{ours.base_url}/v1/{PATHS[0]}") for _ in range(1000))
            )
            while not every.done():
                await asyncio.sleep(0.5)
                peak, held = (
                    max(peak, megabytes(ours)),
                    max(held, ours.get("/v1/balance").json()["held"]),
                )
        print(f"{sum(every.result())} completed, about {held // 4096} at once, {peak:.0f} MB")

    with front(direct) as ours:
        asyncio.run(many(ours))


def endurance(direct, _):
    with (
        front(direct) as ours,
        closing(sqlite3.connect(ours.home / "ferrule.db", timeout=60)) as db,
    ):
        rows = 0
        while rows < 200_000:
            wrk(ours, seconds=10)
            [(rows,)] = db.execute("SELECT count(*) FROM ledger")
            print(f"{rows} requests: {megabytes(ours):.0f} MB")
        columns = ", ".join(c[1] for c in db.execute("PRAGMA table_info(ledger)") if c[1] != "id")
        charges = f"SELECT {columns} FROM ledger WHERE id BETWEEN 2 AND 200001"
        for _ in range(4):
            with db:
                db.execute(f"INSERT INTO ledger ({columns}) {charges}")
        with front(direct) as fresh:
            runs = [[wrk(client)[0] for client in (fresh, ours)] for _ in range(3)]
    print(
        "requests/s on a new ledger and on a million rows:",
        *(round(median(r)) for r in zip(*runs, strict=True)),
    )


def main():
    parts = {part.__name__: part for part in (beside_litellm, dialects, streams, endurance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--litellm", help="the proxy's program, in an environment of its own")
    parser.add_argument("--postgres", help="the URL of an empty database")
    args = parser.parse_args()
    with upstream() as direct:
        for name in args.parts:
            parts[name](direct, args)


if __name__ == "__main__":
    main()
