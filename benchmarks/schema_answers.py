"""A real model's answers to a seeded sample of real schemas, judged by the `jsonschema` package.

Half of the sample comes from the schemas that stock llguidance refuses.
"""

import argparse
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import jsonschema
from llguidance import LLMatcher
from schemas import read_cases, stock
from servers import ferrule, llama_server

from ferrule.engine.files import fetch


def sample(cases, size, seed):
    halves = {True: [], False: []}
    random.Random(seed).shuffle(cases)
    for case in cases:
        half = halves[bool(LLMatcher.validate_grammar(stock(case["schema"])[0]))]
        half += [case] * (len(half) < size // 2)
        if sum(map(len, halves.values())) == size:
            break
    return halves[True] + halves[False]


def is_valid(schema, text):
    schema = json.loads(json.dumps(schema), parse_float=Decimal)
    judge = jsonschema.validators.validator_for(schema)
    try:
        value = json.loads(text, parse_float=Decimal)
    except ValueError:
        return False
    return judge(schema, format_checker=judge.FORMAT_CHECKER).is_valid(value)


def outcome(client, case):
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": case["schema"]}}
    messages = [{"role": "user", "content": "Write a short example record as JSON."}]
    body = {"messages": messages, "response_format": form, "max_tokens": 1024, "temperature": 0}
    reply = client.post("/v1/chat/completions", json=body)
    if reply.status_code != 200:
        result, detail = f"status {reply.status_code}", reply.text[:250]
    else:
        [choice] = reply.json()["choices"]
        text, result = choice["message"]["content"], choice["finish_reason"]
        detail = text[-160:]
        if result == "stop":
            result = "valid" if is_valid(case["schema"], text) else "invalid"
    if result != "valid":
        print(result, case["name"], ascii(detail), flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--llama-server", help="run this peer instead of Ferrule")
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cases = sample(read_cases(args.data), args.size, args.seed)
    gguf = fetch("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")
    server = llama_server(args.llama_server, gguf, 2, 8) if args.llama_server else ferrule(gguf, 2)
    with server as client, ThreadPoolExecutor(16) as pool:
        began = time.monotonic()
        outcomes = Counter(pool.map(lambda case: outcome(client, case), cases))
    print(f"== {dict(outcomes)} in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
