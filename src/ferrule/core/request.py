"""The one request that every dialect decodes into."""

import os
from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
BUDGETS: dict[Effort, int] = {
    "none": 0,
    "minimal": 128,
    "low": 1024,
    "medium": 4096,
    "high": 16384,
    "xhigh": 32768,
    "max": 2**31,
}
"""The tokens of reasoning that each effort allows."""


def new_id(prefix: str = "") -> str:
    return prefix + os.urandom(16).hex()


class Call(Struct):
    id: str
    name: str
    arguments: str
    """JSON text."""


class Attachment(Struct):
    """An image or a file. After admission only images are left, as PNG or JPEG data URLs."""

    kind: Literal["image", "file"]
    url: str
    name: str = ""
    at: int = 0
    """Its place in the message's text."""


Piece = str | Attachment


class Message(Struct, omit_defaults=True):
    role: Role
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = []
    call_id: str = ""
    """In a tool's message: the call that it answers."""
    attachments: list[Attachment] = []

    def saying(self, pieces: Iterable[Piece]) -> Self:
        """This message with other content. Texts that meet get a line break between them."""
        texts: list[str] = []
        attachments, size, meets = [], 0, False
        for piece in pieces:
            if isinstance(piece, Attachment):
                attachments.append(replace(piece, at=size))
            else:
                texts.append(f"\n{piece}" if meets else piece)
                size += len(texts[-1])
            meets = isinstance(piece, str)
        return replace(self, text="".join(texts), attachments=attachments)

    @property
    def pieces(self) -> list[Piece]:
        found: list[Piece] = []
        start = 0
        for attachment in self.attachments:
            found += [self.text[start : attachment.at], attachment]
            start = attachment.at
        return [piece for piece in (*found, self.text[start:]) if piece]


class Tool(Struct):
    name: str
    description: str = ""
    parameters: bytes | None = None
    """A schema as JSON text. None means that the tool takes no arguments."""
    strict: bool = False


class Search(Struct):
    """Leave to search the web. The model sees it as one more tool."""

    tool: str = "web_search"
    most: int | None = None
    allowed_domains: list[str] = []
    blocked_domains: list[str] = []


_QUERY = b"""{"type":"object","properties":{"query":{"type":"string"}},\
"required":["query"],"additionalProperties":false}"""
_SEARCHING = "Search the web for facts that are recent, or that you do not know."


class JsonFormat(Struct):
    """A JSON mode. The schema stays JSON text, so that its numbers keep their precision."""

    schema: bytes | None = None
    strict: bool = True
    name: str | None = None
    reducible: bool = False
    """Whether a model that knows few keywords may be given a reduced schema."""


class Sampling(Struct, forbid_unknown_fields=True):
    """None leaves a choice to the next source of defaults."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None

    def over(self, defaults: "Sampling") -> "Sampling":
        pairs = ((getattr(self, name), getattr(defaults, name)) for name in self.__struct_fields__)
        return Sampling(*(default if value is None else value for value, default in pairs))


class Request(Struct, kw_only=True):
    model: str | None = None
    messages: list[Message]
    max_tokens: int | None = None
    sampling: Sampling = field(default_factory=Sampling)
    stop: list[str] = []
    format: JsonFormat | None = None
    tools: list[Tool] = []
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None
    """With "required": the one tool to call."""
    parallel_calls: bool = True
    reasoning: Effort | int | None = None
    """An effort, or a budget in tokens."""
    prefill: str = ""
    """The start of the answer, which the model continues."""
    stream: bool = False
    search: Search | None = None

    def offer_search(self, search: Search) -> None:
        """Call this once the caller's own tools are in, so that the names differ."""
        while any(tool.name == search.tool for tool in self.tools):
            search.tool += "_"
        self.search, self.tools = search, [*self.tools, Tool(search.tool, _SEARCHING, _QUERY)]

    @property
    def structured(self) -> bool:
        return bool(self.format) or self.tool_choice == "required"

    @property
    def budget(self) -> int:
        asked = self.reasoning or 0
        return asked if isinstance(asked, int) else BUDGETS[asked]

    def noting(self, text: str) -> list[Message]:
        """The messages, with a text after them as the user's."""
        *earlier, last = self.messages
        if last.role != "user":
            return [*self.messages, Message("user", text)]
        return [*earlier, replace(last, text=f"{last.text}\n\n{text}")]

    @property
    def callable_tools(self) -> list[Tool]:
        if self.tool_choice == "none":
            return []
        return [tool for tool in self.tools if self.forced_tool in (None, tool.name)]
