"""Real schemas and their labelled instances, through Ferrule and through stock llguidance.

A schema passes if it compiles, its valid instances get through and its invalid ones do not.
"""

import argparse
import itertools
import json
import lzma
import time
from collections import Counter
from statistics import quantiles

from llguidance import LLMatcher

from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.files import fetch
from ferrule.engine.vocabulary import Vocabulary
from ferrule.schema import SchemaError, compile_schema


def read_cases(path):
    with lzma.open(path) as lines:
        return [json.loads(line) for line in lines]


def stock(schema):
    return LLMatcher.grammar_from_json_schema(json.dumps(schema)), lambda value: True


def ferrule(schema):
    compiled = compile_schema(schema)
    return compiled.grammar, compiled.is_valid


class Judge:
    def __init__(self, compile, tokenizer, verbose):
        self.compile, self.tokenizer, self.verbose = compile, tokenizer, verbose
        self.counts, self.times = Counter(), []

    def note(self, case, outcome, detail=""):
        self.counts[outcome] += 1
        if self.verbose:
            print(outcome, case["name"], ascii(detail)[:200], sep=" | ")

    def run(self, case):
        began = time.perf_counter()
        try:
            grammar, is_valid = self.compile(case["schema"])
            matcher = LLMatcher(self.tokenizer, grammar, log_level=0)
            matcher.compute_bitmask()
            if matcher.is_error():
                raise SchemaError(matcher.get_error())
        except ValueError as error:
            return self.note(case, "refused", str(error))
        self.times.append(time.perf_counter() - began)
        faults = {self.fault(case, test, matcher, is_valid) for test in case["tests"]} - {None}
        self.counts["pass"] += not faults
        self.counts["fail on order alone"] += faults == {"order"}
        return None

    def fault(self, case, test, matcher, is_valid):
        stopped = self.stop(matcher, json.dumps(test["data"], ensure_ascii=False))
        if not test["valid"]:
            self.counts["invalid instances"] += 1
            if stopped is None:
                self.note(case, "invalid, past the grammar", test["data"])
                if is_valid(test["data"]):
                    self.note(case, "invalid, accepted", test["data"])
                    return "accepted"
        elif not is_valid(test["data"]):
            self.note(case, "valid, refused by the validator", test["data"])
            return "validator"
        elif stopped is not None:
            fault = "order" if self.fits_reordered(matcher, test["data"]) else "grammar"
            self.note(case, f"valid, stopped by the {fault}", stopped)
            return fault
        return None

    def stop(self, matcher, text):
        """The text around the place where the grammar stops it, or None."""
        tokens, matcher = self.tokenizer.tokenize_str(text), matcher.deep_copy()
        taken = matcher.try_consume_tokens(tokens)
        if taken == len(tokens) and matcher.is_accepting():
            return None
        before, after = tokens[max(0, taken - 12) : taken], tokens[taken : taken + 8]
        return f"{self.tokenizer.decode_str(before)} >>> {self.tokenizer.decode_str(after)}"

    def fits_reordered(self, matcher, value):
        """Whether some order of each object's properties gets through. The search is bounded."""
        budget = iter(range(20_000))

        def fed(state, text):
            tokens, state = self.tokenizer.tokenize_str(text), state.deep_copy()
            ok = next(budget, None) is not None and state.try_consume_tokens(tokens) == len(tokens)
            return [state] if ok else []

        def members(state, left, lead):
            if not left:
                yield from fed(state, "}")
            for key in left:
                rest = {k: v for k, v in left.items() if k != key}
                for named in fed(state, f"{lead}{json.dumps(key, ensure_ascii=False)}:"):
                    for after in itertools.islice(write(named, left[key]), 1):
                        yield from members(after, rest, ",")

        def write(state, value):
            if isinstance(value, dict):
                return (end for s in fed(state, "{") for end in members(s, value, ""))
            if not isinstance(value, list):
                return iter(fed(state, json.dumps(value, ensure_ascii=False)))
            states = fed(state, "[")
            for place, item in enumerate(value):
                ready = [s for state in states for s in fed(state, "," * bool(place))]
                states = [end for s in ready for end in itertools.islice(write(s, item), 1)]
            return (end for s in states for end in fed(s, "]"))

        return any(state.is_accepting() for state in write(matcher, value))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a .jsonl.xz of {name, schema, tests: [{valid, data}]}")
    parser.add_argument("--every", type=int, default=1, help="take every nth schema")
    parser.add_argument("--verbose", action="store_true", help="list each of Ferrule's failures")
    args = parser.parse_args()
    cases = read_cases(args.data)[:: args.every]
    tokenizer = Grammars(Vocabulary(str(fetch("HuggingFaceTB/SmolLM2-135M-Instruct")))).tokenizer
    for compile in (stock, ferrule):
        judge = Judge(compile, tokenizer, args.verbose and compile is ferrule)
        for case in cases:
            judge.run(case)
        cuts = quantiles(judge.times, n=100)
        print(f"== {compile.__name__}: {len(cases)} schemas; {dict(judge.counts)}")
        print(f"== to the first mask: p50 {cuts[49] * 1e3:.1f} ms, p99 {cuts[98] * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
