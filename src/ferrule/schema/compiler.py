"""From a caller's schema to a grammar and a validator, pass by pass."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import msgspec
from llguidance import LLMatcher

from ferrule.core.backend import Shape
from ferrule.schema.cases import Cases
from ferrule.schema.drafts import ASSERTIONS, modernise, subschemas
from ferrule.schema.errors import SchemaError
from ferrule.schema.guidance import complaint
from ferrule.schema.notes import declared_keys, notes, unique_arrays
from ferrule.schema.steering import Steering
from ferrule.schema.validator import Validator
from ferrule.schema.values import Node, encode

# A chain of references is followed by recursion, which in Python 3.11 uses no C stack.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 4000))


class CompiledSchema:
    def __init__(self, source: bytes, arguments: bool = False) -> None:
        """A tool's `arguments` are an object, whatever else their schema allows."""
        self._source = source
        with _refusing():
            self.validator = Validator(source)
            self._root = modernise(self.validator.schema, self.validator.draft)
            within: list[Node] = [{"kinds": frozenset({"object"})}] if arguments else []
            self._steering, self.checked_afterwards = _steer([*within, self._root])
        self.grammar = LLMatcher.grammar_from_json_schema(self._steering)

    @property
    def exact(self) -> bool:
        return not self.checked_afterwards

    @property
    def enforced(self) -> list[str]:
        """The keywords that the grammar enforces wherever they stand."""
        pending = [self.validator.schema]
        for schema in pending:
            pending += [member for member, _ in subschemas(schema)]
        used = {word for schema in pending if isinstance(schema, dict) for word in schema}
        return sorted(used & ASSERTIONS - {p.rpartition("/")[2] for p in self.checked_afterwards})

    @cached_property
    def shape(self) -> Shape:
        root = self._root
        with _refusing():
            facts = notes(root), declared_keys(root), unique_arrays(root)
        return Shape(self._source, self._steering, self.exact, *facts)

    def is_valid(self, value: Any) -> bool:
        return self.validator.violation(encode(value).decode()) is None


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SchemaError("its references are nested too deeply") from None
    except SchemaError:
        raise
    except msgspec.DecodeError as error:
        raise SchemaError(f"it is not JSON: {error}") from None
    except (TypeError, AttributeError, ValueError, LookupError, ArithmeticError) as error:
        # The metaschema checks only subschemas that stand under known keywords.
        raise SchemaError(f"a keyword has a value of the wrong form: {error}") from None


def _steer(nodes: list[Node]) -> tuple[str, list[str]]:
    cases = Cases()
    for careful in (False, True):
        steering = Steering(cases, careful)
        if (document := steering.document(nodes)) is False:
            raise SchemaError("no value can meet this schema")
        if not (why := complaint(document)):
            return encode(document).decode(), [f"{path}/{word}" for path, word in steering.loose]
    raise SchemaError(why.partition("\n")[0][:300])


def compile_schema(schema: Any) -> CompiledSchema:
    """Compile a JSON Schema, or raise `SchemaError`."""
    return CompiledSchema(encode(schema))
