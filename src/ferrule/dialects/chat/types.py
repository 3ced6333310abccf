"""The request as it is sent. Fields that have no effect are left out, and so ignored."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from ferrule.core.request import Effort
from ferrule.dialects.wire import ABSENT, Stops, Temperature, TokenLimit, TopK, TopP

Penalty = Annotated[float, Meta(ge=-2, le=2)]


class ImageUrl(Struct):
    url: str


class File(Struct):
    file_data: str | None = None
    filename: str | None = None


class ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: ImageUrl | str | None = None
    file: File | None = None


class FunctionCall(Struct):
    name: str
    arguments: str | None = None


class ToolCall(Struct):
    function: FunctionCall
    id: str | None = None


class Function(Struct):
    name: str
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None


class ChatTool(Struct):
    """A tool's definition, or in `tool_choice` its name."""

    function: Function


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class JsonSchema(Struct):
    name: str | None = None
    schema: Raw = ABSENT
    strict: bool | None = None


class ResponseFormat(Struct):
    type: str
    json_schema: JsonSchema | None = None


class ChatRequest(Struct):
    messages: list[ChatMessage]
    model: str | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    temperature: Temperature | None = None
    top_p: TopP | None = None
    top_k: TopK | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    stop: Annotated[str, Meta(max_length=1024)] | Stops | None = None
    response_format: ResponseFormat | None = None
    tools: list[ChatTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | ChatTool | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: Effort | None = None
    stream: bool | None = None
    web_search: bool | None = None
    web_search_options: dict[str, Raw] | None = None
