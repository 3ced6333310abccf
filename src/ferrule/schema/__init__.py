"""JSON Schema: a grammar to decode with, and a validator for the finished answer."""

from ferrule.schema.compiler import CompiledSchema, compile_schema
from ferrule.schema.errors import SchemaError

__all__ = ["CompiledSchema", "SchemaError", "compile_schema"]
