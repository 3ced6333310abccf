"""Plain chat, one stream at a time, beside llama-server on the same GGUF and threads."""

import argparse
import json
import time
from statistics import median

from servers import ferrule, llama_server

from ferrule.engine.files import fetch

TOPICS = ["the history of bridges", "how bees live", "why the sea is salty", "making bread", "owls"]


def stream(client, topic):
    """Seconds to the first token, and tokens a second from then on."""
    messages = [{"role": "user", "content": f"Write a long essay on {topic}."}]
    body = {"messages": messages, "max_tokens": 128, "temperature": 0, "stream": True}
    body["stream_options"] = {"include_usage": True}
    began, times = time.perf_counter(), []
    with client.stream("POST", "/v1/chat/completions", json=body) as reply:
        for line in reply.iter_lines():
            chunk = json.loads(line[6:]) if line.startswith("data: {") else {}
            if any(choice["delta"].get("content") for choice in chunk.get("choices", [])):
                times.append(time.perf_counter())
            if chunk.get("usage"):
                tokens = chunk["usage"]["completion_tokens"]
    return times[0] - began, (tokens - 1) / (times[-1] - times[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", help="the peer's program")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    gguf = fetch(args.model)
    with (
        ferrule(gguf, args.threads) as ours,
        llama_server(args.llama_server, gguf, args.threads) as peer,
    ):
        runs = [[stream(client, topic) for client in (ours, peer)] for topic in ["rain", *TOPICS]]
    for place, name in enumerate(["Ferrule", "llama-server"]):
        first, rate = (median(run[place][figure] for run in runs[1:]) for figure in (0, 1))
        print(f"{name:13} {rate:6.1f} tokens/s, first token after {first * 1000:.0f} ms")
    ratios = sorted(a[1] / b[1] for a, b in runs[1:])
    print(f"ratio {median(ratios):.3f} (from {ratios[0]:.3f} to {ratios[-1]:.3f})")


if __name__ == "__main__":
    main()
