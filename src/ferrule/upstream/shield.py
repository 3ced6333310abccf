"""Keeps a caller's text from becoming a special token in an upstream's tokenizer."""

import re
from collections.abc import Iterable

import msgspec

_BREAK = "\u200b".encode()
_ANGLED = (
    r"\|[\w.:-]{1,40}\|?>|[\w.:-]{1,40}\|>|｜|/?(?:s|think|tool_call|tool_response)>"  # noqa: RUF001
    r"|(?:start|end)_of_\w{1,20}>|(?:bos|eos|pad|__media__)>"
)
_SQUARE = r"/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|THINK|IMG|gMASK)\]"


class Shield:
    """The upstream renders and tokenizes, so a zero-width space has to stay in the text."""

    def __init__(self, special: Iterable[str] = ()) -> None:
        tails = {"<": [_ANGLED], "[": [_SQUARE]}
        for text in special:
            if len(text) > 2 and text[0] in tails:
                tails[text[0]].append(re.escape(msgspec.json.encode(text[1:])[1:-1].decode()))
        self._patterns = {
            opener.encode(): re.compile(f"\\{opener}(?={'|'.join(rest)})".encode())
            for opener, rest in tails.items()
        }

    def json(self, text: bytes) -> bytes:
        for opener, pattern in self._patterns.items():
            text = pattern.sub(opener + _BREAK, text)
        return text
