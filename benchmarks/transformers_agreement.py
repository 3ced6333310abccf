"""Compares the greedy replies of a converted model with those of Transformers on its weights.

PyTorch is not a dependency of Ferrule, so the reference runs in an interpreter of its own:

    python -m venv reference && reference/bin/pip install torch transformers
    python benchmarks/transformers_agreement.py reference/bin/python

Each side imports its libraries inside its function, because neither has the other's.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

PROMPTS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in two sentences why the sky is blue.",
    'Give this as JSON with "name" and "age": Maria Núñez turned 41 on 2024-03-09.',
    "What is 1234 + 5678? Show your work.",
    "Translate into German: The train leaves at 7:45 — don't be late! 🚆",
    "List five fruits, one on each line.",
    "Tell a short story about a lighthouse keeper.",
]
MAX_TOKENS = 64


class Case(TypedDict):
    text: str
    prompt: list[int]
    reply: list[int]


def reference(source: str) -> list[Case]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    cases = []
    for question in PROMPTS:
        messages = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(text, add_special_tokens=False, return_tensors="pt")
        prompt = inputs.input_ids[0].tolist()
        output = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_TOKENS)
        cases.append(Case(text=text, prompt=prompt, reply=output[0, len(prompt) :].tolist()))
    return cases


def compare(path: Path, cases: list[Case]) -> dict[str, str]:
    """Feeds the reference's own tokens, so that one early difference is counted once.

    A greedy reply is identical exactly when every one of its choices agrees.
    """
    from llama_cpp import Llama

    model = Llama(str(path), logits_all=True, verbose=False)
    prompts, replies, choices = [], [], []
    for case in cases:
        tokens = model.tokenize(case["text"].encode(), add_bos=False, special=True)
        prompts.append(tokens == case["prompt"])
        model.reset()
        model.eval(case["prompt"])
        agreed = []
        for token in case["reply"]:
            agreed.append(int(model.scores[model.n_tokens - 1].argmax()) == token)
            model.eval([token])
        replies.append(all(agreed))
        choices += agreed
    results = {"same_prompt_tokens": prompts, "same_replies": replies, "same_next_token": choices}
    return {name: f"{sum(outcomes)}/{len(outcomes)}" for name, outcomes in results.items()}


def report(python: str, source: str) -> None:
    from ferrule.engine.files import fetch

    command = [python, __file__, python, "--model", source, "--as-reference"]
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    cases = json.loads(subprocess.check_output(command, env=environment))
    for quantization in ("F16", "Q8_0"):
        results = compare(fetch(f"{source}:{quantization}"), cases)
        print(json.dumps({"model": source, "quantization": quantization, **results}))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", help="an interpreter that has torch and transformers")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--as-reference", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_reference:
        json.dump(reference(arguments.model), sys.stdout)
    else:
        report(arguments.python, arguments.model)


if __name__ == "__main__":
    main()
