"""Asking llguidance what it takes."""

from llguidance import LLMatcher

from ferrule.schema.values import Node, encode

Written = Node | bool
"""A schema in the keywords that llguidance enforces."""


def complaint(schema: Written) -> str:
    """Why llguidance refuses a schema, or nothing."""
    return LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(encode(schema).decode()))
