"""An item's id begins like its response's, so that a reference to it needs no index."""

import re

_STEM = 26
_FIRST_INPUT = 0x800000
_ITEM_ID = re.compile(r"[a-z]+_([0-9a-f]{32})")
_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fco",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctco",
    "web_search_call": "ws",
    "additional_tools": "at",
}


def response_id(request_id: str) -> str:
    return f"resp_{request_id}"


def output_id(kind: str, request_id: str, place: int) -> str:
    return f"{_PREFIXES[kind]}_{request_id[:_STEM]}{place:06x}"


def input_id(kind: str, request_id: str, place: int) -> str:
    return output_id(kind, request_id, _FIRST_INPUT + place)


def owner_prefix(item_id: str) -> str | None:
    """How the id of the response that holds this item begins."""
    ours = _ITEM_ID.fullmatch(item_id)
    return response_id(ours[1][:_STEM]) if ours else None
