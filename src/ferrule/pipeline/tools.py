"""Checking a request's tools and compiling their schemas."""

import re

from msgspec.structs import replace

from ferrule.core.backend import Shape
from ferrule.core.errors import ApiError, invalid, too_large
from ferrule.core.request import Request, Tool
from ferrule.pipeline.schemas import ANY_OBJECT, Schemas

_NAME = re.compile(r"[A-Za-z0-9_.:/-]{1,256}")
_NO_ARGUMENTS = b'{"type":"object","additionalProperties":false}'


def checked_tools(request: Request, most: int) -> list[Tool]:
    """The tools, of which any that the model is made to call are strict."""
    if len(request.tools) > most:
        raise too_large(f"There are more than {most} tools", "tools")
    names: set[str] = set()
    for tool in request.tools:
        if not _NAME.fullmatch(tool.name):
            raise invalid(f"The tool name {tool.name[:80]!r} must match {_NAME.pattern}", "tools")
        if tool.name in names:
            raise invalid(f"Two tools are named {tool.name}", "tools")
        names.add(tool.name)
    if request.forced_tool is not None and request.forced_tool not in names:
        raise invalid(f"tool_choice names an unknown tool: {request.forced_tool}", "tool_choice")
    if request.tool_choice == "required" and not names:
        raise invalid("tool_choice asks for a call, and there are no tools", "tool_choice")
    return [replace(t, strict=True) if t.name == request.forced_tool else t for t in request.tools]


async def argument_shapes(tools: list[Tool], schemas: Schemas) -> dict[str, Shape]:
    return {tool.name: await _shape(tool, schemas) for tool in tools}


async def _shape(tool: Tool, schemas: Schemas) -> Shape:
    param = f"tools[{tool.name}]"
    try:
        return await schemas.shape(tool.parameters or _NO_ARGUMENTS, param, "arguments")
    except ApiError as error:
        if tool.strict or error.status != 400:
            raise
        return await schemas.shape(ANY_OBJECT, param)
