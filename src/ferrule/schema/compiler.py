"""From a caller's schema to a grammar and a validator."""

from decimal import Decimal
from typing import Any

import msgspec
from llguidance import LLMatcher

from ferrule.core.backend import Shape
from ferrule.schema.errors import SchemaError
from ferrule.schema.notes import notes
from ferrule.schema.validator import Validator

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode


class CompiledSchema:
    def __init__(self, source: bytes, arguments: bool = False) -> None:
        """A tool's `arguments` are an object, whatever else their schema allows."""
        self.validator = Validator(source)
        schema = decode(source)
        options: dict[str, Any] = {"x-guidance": {"lenient": True, "coerce_one_of": True}}
        options |= {"type": "object"} if arguments else {}
        steering = encode((schema if isinstance(schema, dict) else {"allOf": [schema]}) | options)
        self.grammar = LLMatcher.grammar_from_json_schema(steering.decode())
        failed, remarks = LLMatcher.validate_grammar_with_warnings(self.grammar)
        if failed:
            raise SchemaError(remarks[0])
        self.shape = Shape(source, steering.decode(), not remarks, notes(schema))

    def is_valid(self, value: Any) -> bool:
        return self.validator.violation(encode(value).decode()) is None


def compile_schema(schema: Any) -> CompiledSchema:
    """Compile a JSON Schema, or raise `SchemaError`."""
    return CompiledSchema(encode(schema))
