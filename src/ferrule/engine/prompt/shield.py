"""Keeps a caller's text from ever becoming a special token."""

import re
from collections.abc import Iterable

from ferrule.engine.vocabulary import BREAK


class Shield:
    def __init__(self, special: Iterable[str]) -> None:
        self._openers = {text.lstrip()[0] for text in special}

    def text(self, text: str) -> str:
        """Break after every character that opens a special token.

        Breaking whole tokens alone would miss those that a template joins from pieces. The
        first break stops the template's own `<` from opening one, and leaves `trim` working.
        """
        for opener in self._openers:
            text = text.replace(opener, opener + BREAK)
        return re.sub(r"(?=\S)", BREAK, text, count=1)
