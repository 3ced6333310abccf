"""From a Responses body and its conversation to the neutral request."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.core.errors import invalid, mistyped
from ferrule.core.request import Call, JsonFormat, Message, Piece, Request, Sampling
from ferrule.dialects.responses.tools import Toolbox, flat_name, wrap_input
from ferrule.dialects.responses.types import Item, Part, ResponsesRequest
from ferrule.dialects.wire import attachment, json_format, parse, present

_UNSAID = ("additional_tools", "web_search_call")


class Turn(Struct):
    """A request, with what its reply needs to know of the way it was put."""

    sent: ResponsesRequest
    request: Request
    toolbox: Toolbox
    shown_tools: list[Any]

    @property
    def stored(self) -> bool:
        return self.sent.store is not False


def read_request(body: bytes) -> ResponsesRequest:
    sent = parse(body, ResponsesRequest)
    if sent.input is None and not sent.previous_response_id:
        raise mistyped("input: Object missing required field `input`", "input")
    if sent.background:
        raise invalid("background is not supported; use stream", "background")
    if present(sent.conversation):
        raise invalid("conversation is not supported; use previous_response_id", "conversation")
    if present(sent.prompt):
        raise invalid("prompt is not supported; use instructions", "prompt")
    return sent


def decode(sent: ResponsesRequest, items: list[Item], can_search: bool) -> Turn:
    """`items` is the whole conversation, with no reference left in it."""
    opening = [Message("system", sent.instructions)] if sent.instructions else []
    request = Request(
        model=sent.model,
        messages=opening + _messages(items),
        max_tokens=sent.max_output_tokens,
        sampling=Sampling(*(getattr(sent, name) for name in Sampling.__struct_fields__)),
        format=_format(sent),
        parallel_calls=sent.parallel_tool_calls is not False,
        reasoning=sent.reasoning.effort if sent.reasoning else None,
        stream=bool(sent.stream),
    )
    toolbox = Toolbox(can_search)
    for place, item in enumerate(items):
        if item.type == "additional_tools":
            toolbox.add(item.tools or [], f"input[{place}].tools")
    shown = toolbox.add(sent.tools or [], "tools")
    toolbox.offer(request, sent.tool_choice)
    if request.search:
        request.search.most = sent.max_tool_calls
    return Turn(sent, request, toolbox, shown)


def _format(sent: ResponsesRequest) -> JsonFormat | None:
    if not sent.text or not (given := sent.text.format):
        return None
    return json_format(given.type, given.schema, given.strict, given.name, "text.format")


def _messages(items: list[Item]) -> list[Message]:
    """A model's turn comes as several items, and templates want results right after calls."""
    turns: list[list[Message]] = []
    called = False
    for message in (_message(item) for item in items if item.type not in _UNSAID):
        if turns and turns[-1][-1].role == message.role == "assistant":
            continues = called or bool(message.calls) or not turns[-1][-1].text
        else:
            continues = called = False
        called |= bool(message.calls)
        if continues:
            turns[-1].append(message)
        elif message != Message("assistant"):
            turns.append([message])
    return [_joined(turn) for turn in turns]


def _joined(turn: list[Message]) -> Message:
    return replace(
        turn[0],
        text="".join(message.text for message in turn),
        reasoning="".join(message.reasoning for message in turn),
        calls=[call for message in turn for call in message.calls],
    )


def _message(item: Item) -> Message:
    match item.type:
        case "reasoning":
            return Message("assistant", reasoning=_text(item.content) or _text(item.summary))
        case "function_call":
            return _calling(item, item.arguments or "{}")
        case "custom_tool_call":
            return _calling(item, wrap_input(item.input or ""))
        case "function_call_output" | "custom_tool_call_output":
            return Message("tool", call_id=item.call_id or "").saying(_pieces(item.output))
    assert item.role
    return Message("system" if item.role == "developer" else item.role).saying(
        _pieces(item.content)
    )


def _calling(item: Item, arguments: str) -> Message:
    name = flat_name(item.name or "", item.namespace)
    return Message("assistant", calls=[Call(item.call_id or "", name, arguments)])


def _pieces(content: str | list[Part] | None) -> list[Piece]:
    return [content] if isinstance(content, str) else [_piece(part) for part in content or []]


def _piece(part: Part) -> Piece:
    if part.type == "input_image":
        return attachment("image", part.image_url, None, None, "input")
    if part.type == "input_file":
        return attachment("file", part.file_url, part.file_data, part.filename, "input")
    return part.text or ""


def _text(content: str | list[Part] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text or "" for part in content or [])
