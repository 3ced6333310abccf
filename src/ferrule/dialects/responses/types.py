"""The request as it is sent. Fields that are neither applied nor echoed are left out."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from ferrule.core.request import Effort
from ferrule.dialects.wire import ABSENT, Domains, Temperature, TokenLimit, TopK, TopP

Penalty = Annotated[float, Meta(ge=-2, le=2)]


class Head(Struct):
    """What is read of an item or a tool before its kind is known."""

    type: str | None = None
    id: str | None = None
    role: str | None = None


class Part(Struct, omit_defaults=True):
    type: str
    text: str | None = None
    refusal: str | None = None
    annotations: list[Raw] | None = None
    logprobs: list[Raw] | None = None
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None


class Item(Struct, omit_defaults=True):
    type: str | None = None
    id: str | None = None
    status: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | None = None
    input: str | None = None
    output: str | list[Part] | None = None
    tools: list[Raw] | None = None
    action: dict[str, Raw] | None = None


class SearchFilters(Struct):
    allowed_domains: Domains | None = None
    blocked_domains: Domains | None = None


class SearchTool(Struct):
    filters: SearchFilters | None = None
    external_web_access: bool | None = None


class CustomFormat(Struct, omit_defaults=True):
    type: str
    syntax: str | None = None
    definition: str | None = None


class SentTool(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=256)]
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None
    format: CustomFormat | None = None
    tools: list[Raw] | None = None


class ToolChoice(Struct, omit_defaults=True):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "required"] | None = None
    tools: "list[ToolChoice] | None" = None


class TextFormat(Struct):
    type: str
    name: str | None = None
    description: str | None = None
    schema: Raw = ABSENT
    strict: bool | None = None


class TextOptions(Struct):
    format: TextFormat | None = None


class ReasoningOptions(Struct):
    effort: Effort | None = None
    summary: str | None = None


class ResponsesRequest(Struct):
    input: str | list[Raw] | None = None
    model: str | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    max_output_tokens: TokenLimit | None = None
    temperature: Temperature | None = None
    top_p: TopP | None = None
    top_k: TopK | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    tools: list[Raw] | None = None
    tool_choice: Literal["auto", "none", "required"] | ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tool_calls: TokenLimit | None = None
    metadata: dict[str, str] | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    background: bool | None = None
    conversation: Raw = ABSENT
    prompt: Raw = ABSENT
