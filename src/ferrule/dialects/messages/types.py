"""The request as it is sent. Fields that have no effect are left out, and so ignored."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from ferrule.core.request import Effort
from ferrule.dialects.wire import ABSENT, Domains, Stops, Temperature, TokenLimit, TopK, TopP


class ToolDefinition(Struct):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: Raw = ABSENT
    strict: bool | None = None
    max_uses: TokenLimit | None = None
    allowed_domains: Domains | None = None
    blocked_domains: Domains | None = None


class ToolChange(Struct):
    """The tool that a system turn adds or removes, by name or by value."""

    name: str | None = None
    definition: ToolDefinition | None = None


class Source(Struct):
    type: str
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    content: "Content" = None


class Block(Struct):
    """Any block. The shape of `content` depends on `type`, so it is read once that is known."""

    type: str
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    tool_use_id: str | None = None
    content: Raw = ABSENT
    is_error: bool | None = None
    tool_name: str | None = None
    tool: ToolChange | None = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None


Content = str | list[Block] | None


class OutputFormat(Struct):
    type: str
    schema: Raw = ABSENT


class OutputConfig(Struct):
    format: OutputFormat | None = None
    effort: Effort | None = None


class Turn(Struct):
    role: Literal["system", "user", "assistant"]
    content: Content
    output_config: OutputConfig | None = None


class ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Thinking(Struct):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: Annotated[int, Meta(ge=0, lt=2**31)] | None = None


class MessagesRequest(Struct):
    messages: list[Turn]
    model: str | None = None
    system: Content = None
    max_tokens: TokenLimit | None = None
    temperature: Temperature | None = None
    top_p: TopP | None = None
    top_k: TopK | None = None
    stop_sequences: Stops | None = None
    tools: list[ToolDefinition] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    """The name that `output_config.format` had in its beta, which frameworks still send."""
    stream: bool | None = None
