"""Function, custom and namespace tools as the plain functions that a model is given."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ferrule.core.errors import invalid
from ferrule.core.request import Request, Search, Tool
from ferrule.dialects.responses.types import Head, SearchFilters, SearchTool, SentTool, ToolChoice
from ferrule.dialects.wire import encode, parse, present, unavailable_tool

_ONE_STRING = (
    b'{"type":"object","properties":{"input":{"type":"string"}},'
    b'"required":["input"],"additionalProperties":false}'
)


class Origin(Struct, frozen=True):
    """A tool as the caller knows it."""

    name: str
    namespace: str | None = None
    custom: bool = False


class _CustomArguments(Struct):
    input: str


def flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


def wrap_input(text: str) -> str:
    return encode(_CustomArguments(text)).decode()


def unwrap_input(arguments: str) -> str:
    return msgspec.json.decode(arguments, type=_CustomArguments).input


class Toolbox:
    def __init__(self, can_search: bool) -> None:
        self._can_search = can_search
        self._search: Search | None = None
        self._tools: dict[str, Tool] = {}
        self._origins: dict[str, Origin] = {}
        self._flat_names: defaultdict[str, set[str]] = defaultdict(set)
        self._hosted: dict[str, None] = {}

    @property
    def ignored(self) -> list[str]:
        """The kinds of the skipped tools."""
        return list(self._hosted)

    def origin(self, name: str) -> Origin:
        return self._origins.get(name) or Origin(name)

    def add(self, tools: list[Raw], at: str, within: SentTool | None = None) -> list[Any]:
        """Returns the tools that were taken, as the response object shows them."""
        taken = (self._add(raw, f"{at}[{place}]", within) for place, raw in enumerate(tools))
        return [shown for shown in taken if shown]

    def offer(self, request: Request, choice: str | ToolChoice | None) -> None:
        request.tools = list(self._tools.values())
        if isinstance(choice, ToolChoice) and choice.type == "allowed_tools":
            names = {self._named(t) for t in choice.tools or [] if t.type in ("function", "custom")}
            request.tools = [tool for tool in request.tools if tool.name in names]
            if not any(tool.type.startswith("web_search") for tool in choice.tools or []):
                self._search = None
            choice = choice.mode
        if search := self._search:
            request.offer_search(search)
        if search and isinstance(choice, ToolChoice) and choice.type.startswith("web_search"):
            request.tool_choice, request.forced_tool = "required", search.tool
        elif isinstance(choice, ToolChoice):
            request.tool_choice, request.forced_tool = "required", self._named(choice)
        elif choice == "required":
            if self._hosted and not request.tools:
                raise unavailable_tool(next(iter(self._hosted)))
            request.tool_choice = "required"
        elif choice == "none":
            request.tool_choice = "none"

    def _add(self, raw: Raw, at: str, within: SentTool | None) -> dict[str, Any] | None:
        kind = parse(raw, Head, at).type or "function"
        if kind.startswith("web_search") and self._can_search and self._allows_search(raw, at):
            return {"type": kind}
        if kind not in ("function", "custom", "namespace"):
            self._hosted[kind] = None
            return None
        sent = parse(raw, SentTool, at)
        shown = {"type": kind, "name": sent.name, "description": sent.description or ""}
        if kind == "namespace":
            if within:
                raise invalid(f"{at}: a namespace cannot hold another", at)
            return shown | {"tools": self.add(sent.tools or [], f"{at}.tools", sent)}
        origin = Origin(sent.name, within.name if within else None, kind == "custom")
        self._register(sent, origin, within)
        if kind == "custom":
            return shown | {"format": sent.format or {"type": "text"}}
        return shown | {"parameters": one_line(sent.parameters), "strict": bool(sent.strict)}

    def _allows_search(self, raw: Raw, at: str) -> bool:
        """Without external access only a cache may be searched, and there is none."""
        sent = parse(raw, SearchTool, at)
        if live := sent.external_web_access is not False:
            filters = sent.filters or SearchFilters()
            self._search = Search(
                allowed_domains=filters.allowed_domains or [],
                blocked_domains=filters.blocked_domains or [],
            )
        return live

    def _register(self, sent: SentTool, origin: Origin, within: SentTool | None) -> None:
        name = flat_name(origin.name, origin.namespace)
        if self._origins.setdefault(name, origin) != origin:
            raise invalid(f"Two different tools would both be named {name}", "tools")
        tool = _custom(name, sent) if origin.custom else _function(name, sent)
        if within and within.description:
            # Said once, with the first member: each token of it costs prefill.
            tool.description = f"{within.description}\n\n{tool.description}".strip()
            within.description = None
        self._tools[name] = tool
        self._flat_names[origin.name].add(name)

    def _named(self, choice: ToolChoice) -> str:
        if choice.type not in ("function", "custom"):
            raise unavailable_tool(choice.type)
        name = flat_name(choice.name or "", choice.namespace)
        if name in self._tools:
            return name
        members = self._flat_names[name]
        if len(members) != 1:
            raise invalid(f"tool_choice names `{name}`, which is not one tool", "tool_choice")
        return next(iter(members))


def one_line(schema: Raw) -> Raw:
    """A line break in an echoed schema would end the server-sent event that carries it."""
    return Raw(msgspec.json.format(schema, indent=-1))


def _function(name: str, sent: SentTool) -> Tool:
    return Tool(name, sent.description or "", present(sent.parameters), bool(sent.strict))


def _custom(name: str, sent: SentTool) -> Tool:
    description = sent.description or ""
    if sent.format and sent.format.definition:
        rule = f"`input` must match this {sent.format.syntax} grammar:\n{sent.format.definition}"
        description = f"{description}\n\n{rule}".strip()
    return Tool(name, description, _ONE_STRING, strict=True)
