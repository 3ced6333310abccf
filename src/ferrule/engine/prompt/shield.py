"""Keeps a caller's text from ever becoming a special token."""

import re
from collections.abc import Iterable
from typing import Any

from ferrule.engine.vocabulary import BREAK

# Templates look for these words in a tool's schema.
_SCHEMA_WORDS = {
    *("type", "properties", "required", "description", "enum", "items", "default", "title"),
    *("anyOf", "oneOf", "nullable", "additionalProperties"),
    *("string", "number", "integer", "boolean", "array", "object", "null"),
}


class Shield:
    def __init__(self, special: Iterable[str]) -> None:
        self._openers = {text.lstrip()[0] for text in special}

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.data(key): self.data(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.data(member) for member in value]
        if isinstance(value, str) and value not in _SCHEMA_WORDS:
            # Arguments are JSON within JSON, so their escapes can spell lone surrogates.
            return self.text(value.encode(errors="replace").decode())
        return value

    def text(self, text: str) -> str:
        """Break after every character that opens a special token.

        Breaking whole tokens alone would miss those that a template joins from pieces. The
        first break stops the template's own `<` from opening one, and leaves `trim` working.
        """
        for opener in self._openers:
            text = text.replace(opener, opener + BREAK)
        return re.sub(r"(?=\S)", BREAK, text, count=1)
