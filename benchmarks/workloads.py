"""The requests of the engine's benchmark. Each workload returns its figures by name."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from types import SimpleNamespace

TOPICS = """bridges bees salt bread owls rivers glass chess volcanoes maps tea trains whales clocks
    deserts paper""".split()  # noqa: SIM905
_WORDS = """the old harbour market opened before dawn and traders from every village carried wool
    grain copper or fruit along narrow roads while children watched boats return""".split()  # noqa: SIM905


def filler(tokens, seed=0):
    chance = random.Random(seed)
    sentences = (" ".join(chance.sample(_WORDS, 9)).capitalize() for _ in range(tokens * 2 // 21))
    return ". ".join(sentences) + "."


def essay(topic, tokens, *before):
    question = {"role": "user", "content": f"Write a long essay on {topic}."}
    return {"messages": [*before, question], "max_tokens": tokens}


def ask(client, body):
    """The reply's text, its tokens, and the seconds to each piece of it."""
    body = {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}} | body
    began, reply = time.perf_counter(), SimpleNamespace(text="", tokens=0, times=[])
    with client.stream("POST", "/v1/chat/completions", json=body) as stream:
        assert stream.status_code == 200, stream.read()
        for line in stream.iter_lines():
            chunk = json.loads(line[6:]) if line.startswith("data: {") else {}
            for delta in (choice["delta"] for choice in chunk.get("choices", [])):
                if delta.get("content") or delta.get("tool_calls"):
                    reply.text += delta.get("content") or ""
                    reply.times.append(time.perf_counter() - began)
            if chunk.get("usage"):
                reply.tokens = chunk["usage"]["completion_tokens"]
    return reply


def at_once(client, bodies, count):
    began = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        replies = list(pool.map(lambda body: ask(client, body), bodies))
    return replies, time.perf_counter() - began


class Cases:
    """The first five make the few-shot prompt, and are not timed."""

    def __init__(self, path, most):
        cases = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
        shots = (f"Note: {c['note']}\nRecord: {json.dumps(c['expected'])}" for c in cases[:5])
        task = "Extract a JSON record from the user's note. Copy values exactly. Examples:"
        self.system = {"role": "system", "content": "\n\n".join([task, *shots])}
        self.timed = cases[5:][:most]


def _leaves(value, path=()):
    if not isinstance(value, dict | list) or not value:
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {p: leaf for key, member in members for p, leaf in _leaves(member, (*path, key)).items()}


def _extract(client, cases, before, count, label=""):
    bodies = [
        {
            "messages": [*before, {"role": "user", "content": lead + case["note"]}],
            "response_format": {"type": "json_schema", "json_schema": {"schema": case["schema"]}},
            "max_tokens": 512,
        }
        for lead in ["" if before else "Extract a JSON record from this note.\n\n"]
        for case in cases
    ]
    replies, seconds = at_once(client, bodies, count)
    right = []
    for case, reply in zip(cases, replies, strict=True):
        try:
            found = _leaves(json.loads(reply.text))
        except ValueError:
            found = {}
        right += [found.get(path, ...) == leaf for path, leaf in _leaves(case["expected"]).items()]
    return {f"{label}records/s": len(cases) / seconds, f"{label}accuracy": mean(right)}


def bulk(client, cases):
    """Cold: the first half, on a new server. Warm: the other half, right after."""
    half, before = len(cases.timed) // 2, [cases.system]
    cold = _extract(client, cases.timed[:half], before, 16, "cold ")
    return cold | _extract(client, cases.timed[half:], before, 16, "warm ")


def single(client, cases):
    return _extract(client, cases.timed, [], 1)


def chat_together(client, _):
    system = {"role": "system", "content": f"You are a writer. Your notes: {filler(600)}"}
    replies, seconds = at_once(client, [essay(topic, 96, system) for topic in TOPICS], 16)
    return {"tokens/s": sum(reply.tokens for reply in replies) / seconds}


def chat_alone(client, _):
    figures = {}
    for tokens, count in [(200, 5), (4000, 1)]:
        notes = [
            {"role": "system", "content": f"{n}. {filler(tokens - 20, n)}"} for n in range(count)
        ]
        replies = [ask(client, essay(TOPICS[n], 128, note)) for n, note in enumerate(notes)]
        rates = ((r.tokens - 1) / (r.times[-1] - r.times[0]) for r in replies)
        figures[f"tokens/s at {tokens}"] = median(rates)
        figures[f"first token at {tokens} (s)"] = median(reply.times[0] for reply in replies)
    return figures


def conversations(client, _):
    """The history is scripted, so that both servers read the same conversations."""
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    names = ["weather", "population", "events"]
    functions = [{"name": n, "description": f"A city's {n}", "parameters": city} for n in names]
    fields = {"tools": [{"type": "function", "function": f} for f in functions], "max_tokens": 24}
    talks = [[{"role": "system", "content": f"{n}. {filler(200, n)}"}] for n in range(8)]
    waits = []
    for turn in range(4):
        for number, talk in enumerate(talks):
            talk.append(
                {"role": "user", "content": f"{filler(40, turn)} Tell me of {TOPICS[number]}."}
            )
            waits.append(ask(client, fields | {"messages": talk}).times[0])
            talk.append({"role": "assistant", "content": filler(30, number)})
    return {
        "first token, first turn (s)": median(waits[:8]),
        "first token, later (s)": median(waits[8:]),
    }


# Each has the peer's slot settings to try, and the context of one slot.
WORKLOADS = {
    "bulk": (bulk, ["2", "4", "8", "16u"], 2048),
    "single": (single, ["1"], 2048),
    "chat_together": (chat_together, ["2", "4", "8", "16u"], 1024),
    "chat_alone": (chat_alone, ["1"], 8192),
    "conversations": (conversations, ["8", "8u"], 2048),
}
