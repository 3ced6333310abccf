"""Feeds the compiler sound and damaged schemas. Anything but a result or a refusal is a fault."""

import argparse
import copy
import json
import time
from contextlib import suppress

from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from schemas import read_cases

from ferrule.schema import SchemaError, compile_schema
from ferrule.schema.drafts import ASSERTIONS

ODD = [None, True, False, 0, -1, 0.5, 1e308, 10**30, "", "#", "#/x", "(", "a{9999}", "\0", "é"]
ODD += [
    [],
    {},
    [{}],
    [[]],
    ["a"],
    {"a": {}},
    {"$ref": "#"},
    [{"$ref": "#"}, {"not": {"$ref": "#"}}],
]
WORDS = [*sorted(ASSERTIONS), "$id", "id", "$schema", "$anchor", "$defs", "x-guidance"]


def objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from objects(member)


def mutant(schemas, chance):
    schema = copy.deepcopy(chance.choice(schemas))
    for _ in range(chance.randint(1, 4)):
        donor = chance.choice(list(objects(chance.choice(schemas))))
        word, value = chance.choice([*donor.items(), ("not", donor), ("oneOf", [donor, {}])])
        if chance.random() < 0.3:
            word, value = chance.choice(WORDS), chance.choice(ODD)
        chance.choice(list(objects(schema)))[word] = copy.deepcopy(value)
    return schema


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help=".jsonl.xz files of schemas to start from")
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    found = (case["schema"] for path in args.data for case in read_cases(path))
    schemas = [s for s in found if isinstance(s, dict) and len(json.dumps(s)) < 3000]
    end, times = time.monotonic() + args.seconds, []

    @settings(
        max_examples=2000, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(st.randoms(use_true_random=True))
    def compiles_or_is_refused(chance):
        note(json.dumps(schema := mutant(schemas, chance)))
        began = time.monotonic()
        with suppress(SchemaError):
            assert compile_schema(schema).shape.steering
        times.append(time.monotonic() - began)

    while time.monotonic() < end:
        compiles_or_is_refused()
    print(f"{len(times)} schemas, no fault, the slowest in {max(times):.2f} s")


if __name__ == "__main__":
    main()
