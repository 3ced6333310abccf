"""Drafts save passes, and change nothing else."""

import json
import zlib

import numpy as np
import pytest

from ferrule.engine.decoding.drafts import NO_DRAFT
from ferrule.engine.decoding.generation import Generation
from tests.support.served import schema_format

RECORD = {"name": "Ada Lovelace", "town": "Market Harborough", "born": 1815, "tags": ["ab", "cd"]}
NOTE = "Her name is Ada Lovelace. Her town is Market Harborough. She was born in 1815: ab, cd."
KINDS = {str: {"type": "string"}, int: {"type": "integer"}, list: {"type": "array"}}
FORM = schema_format(
    {
        "type": "object",
        "properties": {key: KINDS[type(value)] for key, value in RECORD.items()},
        "required": ["name", "town"],
    }
)
CASES = {"json": (json.dumps(RECORD, indent=2), {"response_format": FORM}), "prose": (NOTE, {})}


def wavering(puppet, script):
    """Mostly follows the script, but about one token in twenty is a matter of chance."""
    puppet.says(script)
    sure = puppet.policy

    def policy(said):
        logits, chance = sure(said), np.random.default_rng(zlib.crc32(said))
        if chance.random() < 0.15:
            logits[chance.integers(32, 127, 3)] = logits.max() - 1
        return logits

    puppet.policy = policy


@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_same_sample_with_and_without_drafts(engine, puppet, monkeypatch, case):
    script, fields = CASES[case]
    wavering(puppet, script)

    def sample():
        puppet.batches = []
        replies = [
            engine.chat(NOTE, seed=seed, temperature=1, max_tokens=120, **fields)
            for seed in range(12)
        ]
        texts = [(r.choices[0].message.content, r.usage.completion_tokens) for r in replies]
        return texts, len(puppet.batches)

    drafted, few = sample()
    monkeypatch.setattr(Generation, "draft", lambda _: NO_DRAFT)
    plain, many = sample()
    assert drafted == plain
    assert len(set(plain)) > 3
    assert few < many


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_a_copied_record_takes_few_passes_in_the_models_own_layout(engine, puppet, indent):
    puppet.says(text := json.dumps(RECORD, indent=indent))
    for _ in range(5):
        puppet.batches = []
        reply = engine.chat(NOTE, response_format=FORM)
        assert reply.choices[0].message.content == text
    assert len(puppet.batches) < reply.usage.completion_tokens / 2


def test_a_draft_never_passes_the_output_limit(engine, puppet):
    puppet.says(json.dumps(RECORD))
    for limit in range(1, 40, 3):
        usage = engine.chat(NOTE, response_format=FORM, max_tokens=limit).usage
        assert usage.completion_tokens == limit
