"""Ferrule beside llama-server on the same GGUF and threads, over HTTP, in alternating runs.

The peer is tried with each slot setting that suits a workload, and its best is reported.
"""

import argparse
import threading
from itertools import pairwise
from statistics import median

from servers import ferrule, llama_server
from workloads import WORKLOADS, Cases, ask, essay, filler

from ferrule.engine.files import fetch


def parse_setting(text):
    """`4` is four slots, and `4u` four with a unified cache."""
    return int(text.rstrip("u")), ["--kv-unified" if text.endswith("u") else "--no-kv-unified"]


def compare(name, args, gguf, cases):
    """Each round starts new servers, so that no answer was seen before."""
    workload, settings, context = WORKLOADS[name]
    runs = {}
    for _ in range(args.rounds):
        servers = {"Ferrule": ferrule(gguf, args.threads)}
        for setting in (args.slots or settings) if args.llama_server else []:
            slots, more = parse_setting(setting)
            peer = llama_server(args.llama_server, gguf, args.threads, slots, context, more)
            servers[f"llama-server {setting}"] = peer
        for label, server in servers.items():
            with server as client:
                ask(client, essay("rain", 8))
                runs.setdefault(label, []).append(figures := workload(client, cases))
            print(f"  {label}: {', '.join(f'{k} {v:.3f}' for k, v in figures.items())}", flush=True)
    medians = {label: {k: median(r[k] for r in rs) for k in rs[0]} for label, rs in runs.items()}
    ours = medians.pop("Ferrule")
    for figure in ours if medians else ():
        lower_is_better = figure.endswith("(s)")
        speed = figure.replace("accuracy", "records/s")
        best = (min if lower_is_better else max)(medians, key=lambda label: medians[label][speed])
        a, b = ours[figure], medians[best][figure]
        print(f"{name}, {figure}: {a:.3f} against {b:.3f} ({best}), ratio {a / b:.2f}", flush=True)


def stall(args, gguf):
    """The longest pause in a running stream while a long prompt is read."""
    with ferrule(gguf, args.threads) as client:
        long = {"messages": [{"role": "user", "content": filler(6000)}], "max_tokens": 1}
        arrival = threading.Timer(1, ask, [client, long])
        arrival.start()
        endless = {"type": "string", "pattern": "^([a-z]{2,7} ){80}$"}
        form = {"type": "json_schema", "json_schema": {"schema": endless}}
        times = ask(client, essay("owls", 200) | {"response_format": form}).times
        arrival.join()
    print(f"stall: the longest pause is {max(b - a for a, b in pairwise(times)):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="extraction cases: JSON Lines of {schema, note, expected}")
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "stall"])
    parser.add_argument("--llama-server", help="the peer's program")
    parser.add_argument("--slots", nargs="+", help="the peer's settings to try, such as 4 16u")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cases", type=int, help="use only so many")
    args = parser.parse_args()
    gguf, cases = fetch(args.model), Cases(args.data, args.cases)
    for name in args.workloads:
        stall(args, gguf) if name == "stall" else compare(name, args, gguf, cases)


if __name__ == "__main__":
    main()
