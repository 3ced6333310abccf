"""Asking llguidance what it takes."""

from collections.abc import Callable

from llguidance import LLMatcher

from ferrule.schema.values import Node, encode

Written = Node | bool
"""A schema in the keywords that llguidance enforces."""
Writer = Callable[[list[Node]], Written]


def complaint(schema: Written) -> str:
    """Why llguidance refuses a schema, or nothing."""
    return LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(encode(schema).decode()))
