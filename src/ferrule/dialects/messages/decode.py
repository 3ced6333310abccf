"""From a Messages body to the neutral request."""

from ferrule.core.errors import invalid
from ferrule.core.request import Effort, JsonFormat, Request, Sampling, Tool
from ferrule.dialects.messages.conversation import conversation, required
from ferrule.dialects.messages.types import (
    MessagesRequest,
    OutputConfig,
    OutputFormat,
    Thinking,
    ToolChoice,
    ToolDefinition,
)
from ferrule.dialects.wire import json_format, parse, present


def decode(body: bytes) -> tuple[Request, list[str]]:
    """The request, and the types of the server tools that were skipped."""
    sent = parse(body, MessagesRequest)
    config = sent.output_config or OutputConfig()
    messages, prefill = conversation(sent.system, sent.messages)
    request = Request(
        model=sent.model,
        messages=messages,
        prefill=prefill,
        max_tokens=sent.max_tokens,
        sampling=Sampling(sent.temperature, sent.top_p, sent.top_k),
        stop=[text for text in sent.stop_sequences or [] if text],
        format=_format(config.format or sent.output_format),
        reasoning=_reasoning(sent.thinking, config.effort),
        stream=bool(sent.stream),
    )
    request.tools, skipped = _tools(sent.tools or [])
    if sent.tool_choice:
        _choose(request, sent.tool_choice, skipped)
    return request, [str(tool.type) for tool in skipped]


def _format(sent: OutputFormat | None) -> JsonFormat | None:
    return json_format(sent.type, sent.schema, True, None, "output_config.format") if sent else None


def _reasoning(thinking: Thinking | None, effort: Effort | None) -> Effort | int | None:
    if thinking is None:
        return effort
    if thinking.type == "disabled":
        return "none"
    if thinking.type == "enabled" and thinking.budget_tokens is not None:
        return thinking.budget_tokens or "none"
    return effort or "medium"


def _tools(sent: list[ToolDefinition]) -> tuple[list[Tool], list[ToolDefinition]]:
    tools, skipped = [], []
    for place, tool in enumerate(sent):
        if tool.type in (None, "custom"):
            name, schema = required(tool.name, f"tools[{place}].name"), present(tool.input_schema)
            tools.append(Tool(name, tool.description or "", schema, bool(tool.strict)))
        else:
            skipped.append(tool)
    return tools, skipped


def _choose(request: Request, choice: ToolChoice, skipped: list[ToolDefinition]) -> None:
    request.parallel_calls = not choice.disable_parallel_tool_use
    if choice.type == "auto" or choice.type == "none":
        request.tool_choice = choice.type
        return
    request.tool_choice = "required"
    if choice.type == "tool":
        request.forced_tool = required(choice.name, "tool_choice.name")
    lacking = [tool.type for tool in skipped if request.forced_tool in (None, tool.name)]
    if lacking and not request.callable_tools:
        raise invalid(f"tool_choice forces {lacking[0]}, which this server lacks", "tool_choice")
