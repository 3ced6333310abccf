"""Looking for marks, such as stop strings, in text that comes in pieces."""

import codecs


def utf8() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")


class Watch:
    """Passes text on up to the first of some marks, holding back what may grow into one."""

    def __init__(self, marks: list[str]) -> None:
        self.marks = marks
        self.held = ""
        self._decoder = utf8()

    def feed(self, piece: bytes) -> tuple[str, str | None]:
        """The text that is now safe, and the mark if one has come. `held` then starts with it."""
        text, mark = self.held + self._decoder.decode(piece), None
        if found := [(text.index(m), len(m), m) for m in self.marks if m in text]:
            end, _, mark = min(found)
        else:
            end = min((possible_start(text, m) for m in self.marks), default=len(text))
        self.held = text[end:]
        return text[:end], mark


def possible_start(text: str, mark: str) -> int:
    """Where the longest tail of the text that could grow into `mark` begins."""
    at = text.find(mark[0], max(0, len(text) - len(mark)))
    while at >= 0 and not mark.startswith(text[at:]):
        at = text.find(mark[0], at + 1)
    return at if at >= 0 else len(text)
