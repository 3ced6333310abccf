"""The one request that every dialect decodes into."""

import os
from typing import Literal

from msgspec import Struct, field

Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def new_id(prefix: str = "") -> str:
    return prefix + os.urandom(16).hex()


class Call(Struct):
    id: str
    name: str
    arguments: str
    """JSON text."""


class Message(Struct, omit_defaults=True):
    role: Role
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = []
    call_id: str = ""
    """In a tool's message: the call that it answers."""


class Tool(Struct):
    name: str
    description: str = ""
    parameters: bytes | None = None
    """A schema as JSON text. None means that the tool takes no arguments."""
    strict: bool = False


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

    @property
    def callable_tools(self) -> list[Tool]:
        if self.tool_choice == "none":
            return []
        return [tool for tool in self.tools if self.forced_tool in (None, tool.name)]
