"""Reading input items into the one form in which they are stored and listed."""

from msgspec import Raw
from msgspec.structs import replace

from ferrule.core.errors import invalid, mistyped
from ferrule.dialects.responses.ids import input_id
from ferrule.dialects.responses.types import Head, Item, Part
from ferrule.dialects.wire import encode, parse

REFERENCE = "item_reference"

_REQUIRED = {
    "message": ["role"],
    "reasoning": [],
    "function_call": ["call_id", "name"],
    "function_call_output": ["call_id"],
    "custom_tool_call": ["call_id", "name"],
    "custom_tool_call_output": ["call_id"],
    "web_search_call": [],
    "additional_tools": ["tools"],
    REFERENCE: ["id"],
}
_TEXTUAL = ("input_text", "output_text", "text", "refusal")


def read_items(sent: str | list[Raw] | None, request_id: str) -> list[Item]:
    if isinstance(sent, str):
        sent = [Raw(encode({"role": "user", "content": sent}))]
    return [_item(raw, request_id, place) for place, raw in enumerate(sent or [])]


def _item(raw: Raw, request_id: str, place: int) -> Item:
    at = f"input[{place}]"
    head = parse(raw, Head, at)
    kind = head.type or (REFERENCE if head.id and not head.role else "message")
    if kind not in _REQUIRED:
        raise invalid(f"{at}: items of type {kind} are not supported", f"{at}.type")
    item = parse(raw, Item, at)
    for name in _REQUIRED[kind]:
        if getattr(item, name) is None:
            raise mistyped(f"{at}.{name}: Object missing required field `{name}`", f"{at}.{name}")
    item.type = kind
    if kind != REFERENCE:
        item.id = item.id or input_id(kind, request_id, place)
        item.status = item.status or "completed"
        _fill(item, at)
    return item


def _fill(item: Item, at: str) -> None:
    match item.type:
        case "message":
            parts = item.content or []
            parts = [Part("text", parts)] if isinstance(parts, str) else parts
            item.content = [_part(part, item.role == "assistant", at) for part in parts]
        case "reasoning":
            item.summary = item.summary or []
        case "function_call":
            item.arguments = item.arguments or "{}"
        case "custom_tool_call":
            item.input = item.input or ""
        case "function_call_output" | "custom_tool_call_output":
            item.output = _result(item.output or "", at)


def _result(output: str | list[Part], at: str) -> str | list[Part]:
    if isinstance(output, str):
        return output
    return [_part(part, False, at) for part in output]


def _part(part: Part, from_model: bool, at: str) -> Part:
    if part.type in ("input_image", "input_file") and not from_model:
        return replace(part, detail=part.detail or "auto") if part.type == "input_image" else part
    if part.type not in _TEXTUAL:
        raise invalid(f"{at}: content of type {part.type} is not supported", at)
    text = part.text or part.refusal or ""
    if from_model:
        return Part("output_text", text, annotations=[], logprobs=[])
    return Part("input_text", text)
