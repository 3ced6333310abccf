"""From a Messages body to the neutral request."""

from ferrule.core.request import Effort, JsonFormat, Request, Sampling, Search, Tool
from ferrule.dialects.messages.conversation import conversation, required, tool_changes
from ferrule.dialects.messages.types import (
    MessagesRequest,
    OutputConfig,
    OutputFormat,
    Thinking,
    ToolChoice,
    ToolDefinition,
)
from ferrule.dialects.wire import json_format, parse, present, unavailable_tool


def decode(body: bytes, can_search: bool) -> tuple[Request, list[str]]:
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
        reasoning=_reasoning(sent.thinking, _effort(sent)),
        stream=bool(sent.stream),
    )
    request.tools, skipped = _tools(_offered(sent))
    if can_search and (tool := next(filter(_is_search, skipped), None)):
        skipped.remove(tool)
        domains = tool.allowed_domains or [], tool.blocked_domains or []
        request.offer_search(Search(tool.name or "web_search", tool.max_uses, *domains))
    if sent.tool_choice:
        _choose(request, sent.tool_choice, skipped)
    return request, [str(tool.type) for tool in skipped]


def _format(sent: OutputFormat | None) -> JsonFormat | None:
    return json_format(sent.type, sent.schema, True, None, "output_config.format") if sent else None


def _effort(sent: MessagesRequest) -> Effort | None:
    """The latest that a turn sets, or else the request's."""
    configs = [sent.output_config, *(turn.output_config for turn in sent.messages)]
    return next((config.effort for config in reversed(configs) if config and config.effort), None)


def _reasoning(thinking: Thinking | None, effort: Effort | None) -> Effort | int | None:
    if thinking is None:
        return effort
    if thinking.type == "disabled":
        return "none"
    if thinking.type == "enabled" and thinking.budget_tokens is not None:
        return thinking.budget_tokens or "none"
    return effort or "medium"


def _offered(sent: MessagesRequest) -> list[ToolDefinition]:
    changes = list(tool_changes(sent.messages))
    inline = {
        change.definition.name: change.definition for change, _ in changes if change.definition
    }
    declared = [tool for tool in sent.tools or [] if tool.name not in inline]
    offered = {(change.definition or change).name: added for change, added in changes}
    return [tool for tool in (*declared, *inline.values()) if offered.get(tool.name, True)]


def _tools(sent: list[ToolDefinition]) -> tuple[list[Tool], list[ToolDefinition]]:
    tools, skipped = [], []
    for place, tool in enumerate(sent):
        if tool.type in (None, "custom"):
            name, schema = required(tool.name, f"tools[{place}].name"), present(tool.input_schema)
            tools.append(Tool(name, tool.description or "", schema, bool(tool.strict)))
        else:
            skipped.append(tool)
    return tools, skipped


def _is_search(tool: ToolDefinition) -> bool:
    return str(tool.type).startswith("web_search")


def _choose(request: Request, choice: ToolChoice, skipped: list[ToolDefinition]) -> None:
    request.parallel_calls = not choice.disable_parallel_tool_use
    if choice.type == "auto" or choice.type == "none":
        request.tool_choice = choice.type
        return
    request.tool_choice = "required"
    if choice.type == "tool":
        request.forced_tool = required(choice.name, "tool_choice.name")
    lacking = [tool for tool in skipped if request.forced_tool in (None, tool.name)]
    if lacking and not request.callable_tools:
        raise unavailable_tool(str(lacking[0].type))
