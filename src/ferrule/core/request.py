"""The one request that every dialect decodes into."""

import os
from typing import Literal

from msgspec import Struct, field

Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def new_id(prefix: str = "") -> str:
    return prefix + os.urandom(16).hex()


class Message(Struct):
    role: Role
    text: str = ""


class JsonFormat(Struct):
    """A JSON mode. The schema stays JSON text, so that its numbers keep their precision."""

    schema: bytes | None = None
    strict: bool = True
    name: str | None = None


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
    stream: bool = False
