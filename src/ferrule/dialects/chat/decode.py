"""From a Chat Completions body to the neutral request."""

from msgspec.structs import replace

from ferrule.core.errors import invalid, no_search
from ferrule.core.request import Call, JsonFormat, Message, Piece, Request, Sampling, Search, Tool
from ferrule.dialects.chat.types import (
    ChatMessage,
    ChatRequest,
    ContentPart,
    File,
    Function,
    ImageUrl,
    JsonSchema,
    ResponseFormat,
)
from ferrule.dialects.wire import attachment, json_format, parse, present


def decode(body: bytes, can_search: bool) -> tuple[Request, list[str]]:
    """The request, and the tools that were skipped, which in this dialect none is."""
    sent = parse(body, ChatRequest)
    stop = [sent.stop] if isinstance(sent.stop, str) else sent.stop or []
    choice = sent.tool_choice or "auto"
    request = Request(
        model=sent.model,
        messages=[_message(message) for message in sent.messages],
        max_tokens=sent.max_completion_tokens or sent.max_tokens,
        sampling=Sampling(*(getattr(sent, name) for name in Sampling.__struct_fields__)),
        stop=[text for text in stop if text],
        format=_format(sent.response_format) if sent.response_format else None,
        tools=[_tool(tool.function) for tool in sent.tools or []],
        tool_choice=choice if isinstance(choice, str) else "required",
        forced_tool=None if isinstance(choice, str) else choice.function.name,
        parallel_calls=sent.parallel_tool_calls is not False,
        reasoning=sent.reasoning_effort,
        stream=bool(sent.stream),
    )
    if sent.web_search or (sent.web_search is None and sent.web_search_options is not None):
        if not can_search:
            raise no_search("web_search" if sent.web_search else "web_search_options")
        request.offer_search(Search())
    return request, []


def _message(sent: ChatMessage) -> Message:
    content = sent.content or ""
    calls = [
        Call(c.id or "", c.function.name, c.function.arguments or "{}")
        for c in sent.tool_calls or []
    ]
    role = "system" if sent.role == "developer" else sent.role
    text = content if isinstance(content, str) else ""
    message = Message(role, text, sent.reasoning_content or "", calls, sent.tool_call_id or "")
    return message if isinstance(content, str) else message.saying(map(_piece, content))


def _tool(sent: Function) -> Tool:
    return Tool(sent.name, sent.description or "", present(sent.parameters), bool(sent.strict))


def _piece(part: ContentPart) -> Piece:
    if part.type == "image_url":
        url = part.image_url.url if isinstance(part.image_url, ImageUrl) else part.image_url
        return attachment("image", url, None, None, "messages")
    if part.type == "file":
        file = part.file or File()
        return attachment("file", None, file.file_data, file.filename, "messages")
    if part.type not in ("text", "refusal"):
        raise invalid(f"Content of type {part.type} is not supported", "messages")
    return part.text or part.refusal or ""


def _format(sent: ResponseFormat) -> JsonFormat | None:
    given = sent.json_schema or JsonSchema()
    found = json_format(sent.type, given.schema, given.strict, given.name, "response_format")
    return replace(found, reducible=True) if found else None
