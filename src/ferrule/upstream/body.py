"""From the neutral request to what an upstream is sent."""

from contextlib import suppress
from itertools import groupby
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from ferrule.config import ModelConfig
from ferrule.core.backend import Job, Violation
from ferrule.core.request import BUDGETS, Attachment, Effort, Message, Request, Tool
from ferrule.schema.values import decode, encode
from ferrule.upstream.profiles import Profile

Json = dict[str, Any]

_COMMON_EFFORTS: list[Effort] = ["none", "low", "medium", "high"]
_NO_ARGUMENTS = b'{"type":"object","properties":{}}'


def tool_as_answer(request: Request, config: ModelConfig, profile: Profile) -> Tool | None:
    """The one tool that must be called, where only a JSON answer can be forced."""
    tools = request.callable_tools
    forced = request.tool_choice == "required" and len(tools) == 1
    needed = not profile.forces_calls and config.response_format == "json_schema"
    return tools[0] if forced and needed else None


def conversation(job: Job, as_answer: Tool | None, violation: Violation | None) -> list[Message]:
    request = job.request
    messages = list(request.messages)
    if as_answer:
        messages = job.asking_for(as_answer)
    elif request.format and job.arguments and request.tool_choice == "auto":
        schema = _unescaped(_schema(job) or b'{"type":"object"}').decode()
        messages = request.noting(f"Call a tool, or reply with only JSON of this schema: {schema}")
    if violation:
        what = f"The arguments for {violation.tool} are" if violation.tool else "That is"
        complaint = f"{what} not valid: {violation.message}. Answer again, corrected."
        messages += [
            Message("assistant", violation.text or "(nothing)"),
            Message("user", complaint),
        ]
    return [*messages, Message("assistant", request.prefill)] if request.prefill else messages


def turns(messages: list[Message]) -> list[Json]:
    """Few templates take an image from a tool, so those follow its results as the user's."""
    found: list[Json] = []
    for from_tools, group in groupby(messages, lambda message: message.role == "tool"):
        run = list(group)
        images = [image for message in run for image in message.attachments if from_tools]
        found += (_turn(replace(m, attachments=[]) if images else m) for m in run)
        found += [_turn(Message("user").saying(images))] if images else []
    return found


def _turn(message: Message) -> Json:
    turn: Json = {"role": message.role, "content": message.text}
    if message.attachments:
        turn["content"] = [
            {"type": "image_url", "image_url": {"url": piece.url}}
            if isinstance(piece, Attachment)
            else {"type": "text", "text": piece}
            for piece in message.pieces
        ]
    if message.reasoning:
        turn["reasoning_content"] = message.reasoning
    if message.role == "tool":
        turn["tool_call_id"] = message.call_id
    for call in message.calls:
        function = {"name": call.name, "arguments": _unescaped(call.arguments.encode()).decode()}
        written = {"id": call.id, "type": "function", "function": function}
        turn.setdefault("tool_calls", []).append(written)
    return turn


def tools(offered: list[Tool]) -> list[Json]:
    return [{"type": "function", "function": _function(tool)} for tool in offered]


def _function(tool: Tool) -> Json:
    schema = Raw(_unescaped(tool.parameters or _NO_ARGUMENTS))
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return function | {"strict": True} if tool.strict else function


def _unescaped(text: bytes) -> bytes:
    """An escape would hide a special token from the shield, and not from the template."""
    with suppress(ValueError, RecursionError):
        return encode(decode(text)) if b"\\u" in text or b"\\/" in text else text
    return text


def constraints(job: Job, as_answer: Tool | None, violation: Violation | None) -> Json:
    """What the reply must be: JSON, calls or either."""
    request = job.request
    if as_answer:
        return _json_schema(as_answer.name, as_answer.parameters or _NO_ARGUMENTS, True)
    # A grammar for the answer would leave no way to call, so it waits for a failed answer.
    answering = violation and violation.tool is None and violation.keyword != "tool_choice"
    answering = answering and request.tool_choice == "auto"
    if job.arguments and not (request.format and answering):
        named = {"type": "function", "function": {"name": request.forced_tool}}
        choice: Json = {"tool_choice": named if request.forced_tool else request.tool_choice}
        return choice if request.parallel_calls else choice | {"parallel_tool_calls": False}
    if not request.format:
        return {}
    if not (schema := _schema(job)):
        return {"response_format": {"type": "json_object"}}
    return _json_schema(request.format.name, schema, request.format.strict or _reduced(job))


def _schema(job: Job) -> bytes | None:
    sent = job.request.format.schema if job.request.format else None
    return job.answer.reduced if sent and job.answer and job.answer.reduced else sent


def _reduced(job: Job) -> bool:
    return bool(job.answer and job.answer.reduced)


def _json_schema(name: str | None, schema: bytes, strict: bool) -> Json:
    form = {"name": name or "answer", "schema": Raw(schema), "strict": strict}
    return {"response_format": {"type": "json_schema", "json_schema": form}}


def options(request: Request, config: ModelConfig, profile: Profile) -> Json:
    sampling = request.sampling
    found = {k: v for k in sampling.__struct_fields__ if (v := getattr(sampling, k)) is not None}
    # An upstream would also stop within reasoning or a call.
    if request.stop and not (request.format or request.callable_tools or config.reasoning):
        found["stop"] = request.stop[:4]
    if request.prefill:
        found |= {"continue_final_message": True, "add_generation_prompt": False}
    if config.reasoning:
        found["reasoning_effort"] = _effort(request.budget, config.reasoning_efforts)
    if not request.budget and (profile.template_options or config.reasoning):
        found["chat_template_kwargs"] = {"enable_thinking": False}
    for key, value in config.extra_body.items():
        both = isinstance(value, dict) and isinstance(found.get(key), dict)
        found[key] = value | found[key] if both else found.get(key, value)
    return found


def _effort(budget: int, taken: list[Effort] | None) -> Effort:
    """The least that covers the budget, or else the most."""
    efforts = sorted(taken or _COMMON_EFFORTS, key=BUDGETS.__getitem__)
    return next((effort for effort in efforts if BUDGETS[effort] >= budget), efforts[-1])
