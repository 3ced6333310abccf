"""What the dialects share: reading a body, and writing server-sent events."""

import re
from typing import Annotated, Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Meta, Raw

from ferrule.core.errors import ApiError, invalid, mistyped, no_search
from ferrule.core.events import Cited, Event
from ferrule.core.reply import Reply
from ferrule.core.request import Attachment, JsonFormat, Request

T = TypeVar("T")

TokenLimit = Annotated[int, Meta(ge=1)]
Temperature = Annotated[float, Meta(ge=0, le=2)]
TopP = Annotated[float, Meta(ge=0, le=1)]
TopK = Annotated[int, Meta(ge=-1, lt=2**31)]
Stops = Annotated[list[Annotated[str, Meta(max_length=1024)]], Meta(max_length=64)]
Domains = Annotated[list[Annotated[str, Meta(max_length=256)]], Meta(max_length=100)]

_NULL = Raw(b"null")
ABSENT: Raw = msgspec.field(default_factory=lambda: _NULL)
"""The default of a field that is kept as JSON text. msgspec cannot describe a plain one."""

encode = msgspec.json.Encoder(decimal_format="number").encode

_WRONG_TYPE = re.compile(r"Expected `[^`]+`, got |Object missing required field")
_MISSING = re.compile(r"missing required field `(\w+)`")


class Exchange(Protocol):
    """One request and the writing of its reply."""

    @property
    def request(self) -> Request: ...

    def body(self, reply: Reply) -> bytes: ...

    def frames(self, event: Event) -> bytes: ...

    def keep_alive(self) -> bytes: ...

    def failure(self, error: ApiError) -> bytes: ...


def parse(data: bytes | Raw, into: type[T], at: str = "") -> T:
    """Decode the body, or the part of it that stands `at` a path."""
    try:
        try:
            return msgspec.json.decode(data, type=into)
        except msgspec.ValidationError as error:
            # A wrong type can be met before the place where the JSON itself breaks.
            msgspec.json.decode(data, type=Raw)
            raise _located(str(error), at) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise invalid(f"The body is not valid JSON: {error}") from None


def _located(error: str, at: str) -> ApiError:
    reason, _, place = error.partition(" - at `$")
    missing = _MISSING.search(reason)
    path = (at + place.rstrip("`") + (f".{missing[1]}" if missing else "")).lstrip(".")
    detail = f"{path}: {reason}" if path else reason
    return (mistyped if _WRONG_TYPE.match(reason) else invalid)(detail, path or None)


def present(raw: Raw) -> bytes | None:
    return None if raw == _NULL else bytes(raw)


def json_format(
    kind: str, schema: Raw, strict: bool | None, name: str | None, param: str
) -> JsonFormat | None:
    if kind == "text":
        return None
    if kind == "json_object":
        return JsonFormat()
    if kind != "json_schema":
        raise invalid(f"{param}.type must be text, json_object or json_schema", f"{param}.type")
    if schema == _NULL:
        raise invalid(f"{param} of type json_schema needs a schema", param)
    return JsonFormat(bytes(schema), strict is not False, name)


def attachment(
    kind: Literal["image", "file"], url: str | None, data: str | None, name: str | None, at: str
) -> Attachment:
    """`data` is base64, with or without the head of a data URL."""
    if data:
        url = data if data.startswith("data:") else f"data:;base64,{data}"
    if not url:
        raise invalid(f"{at}: the {kind} needs inline data or a URL; file ids are not kept", at)
    return Attachment(kind, url, name or "")


def unavailable_tool(kind: str) -> ApiError:
    if kind.startswith("web_search"):
        return no_search("tool_choice")
    return invalid(f"tool_choice forces {kind}, which this server lacks", "tool_choice")


def url_citation(cited: Cited, offset: int = 0) -> dict[str, Any]:
    place = {"start_index": cited.start + offset, "end_index": cited.end + offset}
    return {"url": cited.source.url, "title": cited.source.title, **place}


def frame(data: Any, event: str | None = None) -> bytes:
    line = b"data: %b\n\n" % encode(data)
    return b"event: %b\n%b" % (event.encode(), line) if event else line
