"""Checking replies against the vendors' own definitions, and scripts for property tests."""

import json
import lzma
from functools import cache
from pathlib import Path

import jsonschema
import pytest
from hypothesis import strategies as st

from ferrule.core.events import Reasoning
from tests.support.scripted import call

DATA = Path(__file__).parents[3] / "shared" / "data"


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference data {name} is absent")
    return DATA / name


def _without_nullable(node):
    marked = node.get("nullable") is True and node.pop("nullable")
    if "oneOf" in node:  # The document's alternatives overlap.
        node["anyOf"] = node.pop("oneOf")
    return {"anyOf": [node, {"type": "null"}]} if marked else node


@cache
def _openai_validator(name):
    with lzma.open(DATA / "openai-openapi.json.xz") as file:
        components = json.load(file, object_hook=_without_nullable)["components"]
    schema = {"$ref": f"#/components/schemas/{name}", "components": components}
    return jsonschema.Draft202012Validator(schema)


def check_openai(name, value):
    """Validate against OpenAI's OpenAPI document, where it is at hand."""
    if (DATA / "openai-openapi.json.xz").exists():
        _openai_validator(name).validate(value)
    return value


def sse_data(text):
    lines = (line for line in text.split("\n") if line.startswith("data: {"))
    return [json.loads(line.removeprefix("data: ")) for line in lines]


_PIECES = st.lists(st.text(min_size=1, max_size=5), min_size=1, max_size=3)


@st.composite
def _calls(draw):
    arguments = json.dumps(
        draw(st.dictionaries(st.text(max_size=3), st.text(max_size=5), max_size=2))
    )
    cut = draw(st.integers(1, len(arguments) - 1))
    return call(draw(st.sampled_from(["first", "second"])), arguments[:cut], arguments[cut:])


_BLOCKS = _PIECES | _PIECES.map(lambda pieces: list(map(Reasoning, pieces))) | _calls()
SCRIPTS = st.lists(_BLOCKS, max_size=4).map(lambda blocks: [s for block in blocks for s in block])
"""Text, reasoning and calls of the tools `first` and `second`, in any order."""
