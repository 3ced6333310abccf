"""From turns of content blocks to neutral messages."""

from collections.abc import Iterator
from itertools import groupby
from typing import cast

from ferrule.core.errors import ApiError, invalid, mistyped
from ferrule.core.request import Call, Message, Piece
from ferrule.dialects.messages.types import Block, Content, Source, ToolChange, Turn
from ferrule.dialects.wire import attachment, parse, present

_BILLING_HEADER = "x-anthropic-billing-header:"
_BESIDE_TEXT = (
    "thinking",
    "redacted_thinking",
    "tool_use",
    "server_tool_use",
    "web_search_tool_result",
)
_ATTACHED = ("image", "document")
_TOOL_CHANGES = ("tool_addition", "tool_removal")


def conversation(system: Content, turns: list[Turn]) -> tuple[list[Message], str]:
    """The messages, and the prefill that a final assistant turn gives."""
    messages = list(_system(_blocks(system), "system"))
    for place, turn in enumerate(turns):
        messages += _READERS[turn.role](_blocks(turn.content), f"messages[{place}].content")
    if turns and turns[-1].role == "assistant" and not messages[-1].calls:
        return messages[:-1], messages[-1].text
    return messages, ""


def tool_changes(turns: list[Turn]) -> Iterator[tuple[ToolChange, bool]]:
    """Each tool that a system turn names, and whether it is offered from there on."""
    blocks = (block for turn in turns if turn.role == "system" for block in _blocks(turn.content))
    for block in blocks:
        if block.tool and block.type in _TOOL_CHANGES:
            yield block.tool, block.type == "tool_addition"


def _blocks(content: Content) -> list[Block]:
    return [Block("text", content)] if isinstance(content, str) else content or []


def _system(blocks: list[Block], at: str) -> Iterator[Message]:
    # The billing header differs from request to request, and would defeat the prefix cache.
    kept = [block for block in blocks if not (block.text or "").startswith(_BILLING_HEADER)]
    if text := _text([block for block in kept if block.type not in _TOOL_CHANGES], at):
        yield Message("system", text)


def _user(blocks: list[Block], at: str) -> Iterator[Message]:
    places = enumerate(blocks or _blocks(""))
    for results, run in groupby(places, lambda placed: placed[1].type == "tool_result"):
        if results:
            yield from (_result(block, f"{at}[{place}]") for place, block in run)
        else:
            yield Message("user").saying(p for _, block in run for p in _pieces(block, at))


def _assistant(blocks: list[Block], at: str) -> Iterator[Message]:
    yield Message(
        "assistant",
        _text([block for block in blocks if block.type not in _BESIDE_TEXT], at),
        "\n".join(block.thinking for block in blocks if block.thinking),
        [_call(b, f"{at}[{place}]") for place, b in enumerate(blocks) if b.type == "tool_use"],
    )


_READERS = {"system": _system, "user": _user, "assistant": _assistant}


def _text(blocks: list[Block], at: str) -> str:
    for block in blocks:
        if block.type != "text":
            raise _unsupported(block, at)
    return "\n".join(block.text for block in blocks if block.text)


def _pieces(block: Block, at: str) -> list[Piece]:
    if block.type == "text":
        return [block.text] if block.text else []
    if block.type not in _ATTACHED or not isinstance(source := block.source, Source):
        raise _unsupported(block, at)
    found: list[Piece] = [text for text in (block.title, block.context) if text]
    if source.type == "text":
        return [*found, source.data or ""]
    if source.type == "content":
        return found + [piece for inner in _blocks(source.content) for piece in _pieces(inner, at)]
    data = source.data and f"data:{source.media_type or ''};base64,{source.data}"
    return [
        *found,
        attachment("image" if block.type == "image" else "file", source.url, data, None, at),
    ]


def _unsupported(block: Block, at: str) -> ApiError:
    return invalid(f"{at}: a block of type {block.type} is not supported here", at)


def _call(block: Block, at: str) -> Call:
    arguments = (present(block.input) or b"{}").decode(errors="replace")
    if not arguments.startswith("{"):
        raise mistyped(f"{at}.input: Expected `object`", f"{at}.input")
    return Call(required(block.id, f"{at}.id"), required(block.name, f"{at}.name"), arguments)


def _result(block: Block, at: str) -> Message:
    content = parse(block.content, cast(type[Content], Content), f"{at}.content")
    pieces = [piece for inner in _blocks(content) for piece in _shown(inner, at)]
    if block.is_error:
        first = pieces.pop(0) if pieces and isinstance(pieces[0], str) else ""
        pieces.insert(0, f"Error: {first}")
    call_id = required(block.tool_use_id, f"{at}.tool_use_id")
    return Message("tool", call_id=call_id).saying(pieces)


def _shown(block: Block, at: str) -> list[Piece]:
    """A client resends a result on every turn, so a refusal would end the conversation."""
    if block.type == "tool_reference":
        return [f"The tool {block.tool_name} is available."]
    try:
        return _pieces(block, at)
    except ApiError:
        return [f"[The tool's {block.type} is left out: this model cannot read it.]"]


def required(value: str | None, param: str) -> str:
    if not value:
        raise invalid(f"{param} is required", param)
    return value
