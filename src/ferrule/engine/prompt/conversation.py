"""Neutral messages and tools, in the form that one model's template takes."""

import hashlib
import json
from contextlib import suppress
from typing import Any

from ferrule.core.errors import ApiError
from ferrule.core.request import Call, Message, Tool
from ferrule.core.template import Template
from ferrule.engine.profiles import CallSyntax
from ferrule.engine.prompt.shield import Shield

Turn = dict[str, Any]

_TOOLS = """You can call these tools:
<tools>{tools}</tools>

To call a tool, reply in this form:
{example}
When no tool is needed, or you have its result, reply in plain words."""
_RESULT = "The tool returned:\n{}\n\nIf that is enough, now answer me in plain words."


class Conversation:
    def __init__(self, template: Template, shield: Shield) -> None:
        self._shield = shield
        self._system_first = _keeps(template, "system", "user")
        self._system_later = _keeps(template, "user", "assistant", "system", "user")
        self._repeats_roles = _keeps(template, "user", "user")

    def tools(self, tools: list[Tool]) -> list[Turn]:
        return [{"type": "function", "function": self._function(tool)} for tool in tools]

    def turns(self, messages: list[Message], tools: list[Tool], syntax: CallSyntax) -> list[Turn]:
        form = self._as_data if syntax.in_template else self._as_text
        turns = [turn for message in messages for turn in form(message, syntax)]
        if tools and not syntax.in_template:
            text = _TOOLS.format(
                tools=_json([self._function(tool) for tool in tools]),
                example=syntax.write([("tool_name", '{"argument": "value"}')]),
            )
            own = [turns.pop(0)["content"]] if turns[0]["role"] == "system" else []
            # Tools change less often than system prompts, so here the prefix cache keeps them.
            turns.insert(0, {"role": "system", "content": "\n\n".join([text, *own])})
        return self._fitted(turns)

    def _function(self, tool: Tool) -> Turn:
        schema = json.loads(tool.parameters or "{}")
        schema = {"type": "object", "properties": {}} | (schema if isinstance(schema, dict) else {})
        name, description = map(self._shield.text, (tool.name, tool.description))
        return {"name": name, "description": description, "parameters": self._shield.data(schema)}

    def _arguments(self, call: Call) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(call.arguments or "{}"), dict):
                return self._shield.data(arguments)
        return {"input": self._shield.text(call.arguments)}

    def _as_data(self, message: Message, syntax: CallSyntax) -> list[Turn]:
        turn: Turn = {"role": message.role, "content": self._shield.text(message.text)}
        if message.reasoning:
            turn["reasoning_content"] = self._shield.text(message.reasoning)
        if message.role == "tool":
            turn["tool_call_id"] = _short_id(message.call_id)
        calls = [
            {
                "id": _short_id(call.id),
                "type": "function",
                "function": {
                    "name": self._shield.text(call.name),
                    "arguments": self._arguments(call),
                },
            }
            for call in message.calls
        ]
        if not calls:
            return [turn]
        groups = [[call] for call in calls] if syntax.again is None else [calls]
        return [turn | {"tool_calls": group} for group in groups]

    def _as_text(self, message: Message, syntax: CallSyntax) -> list[Turn]:
        text = self._shield.text(message.text)
        if message.role == "tool":
            return [{"role": "user", "content": _RESULT.format(text)}]
        if calls := [(self._shield.text(c.name), _json(self._arguments(c))) for c in message.calls]:
            text = "\n".join(filter(None, [text, syntax.write(calls)]))
        return [{"role": message.role, "content": text}]

    def _fitted(self, turns: list[Turn]) -> list[Turn]:
        """A system turn that the template would refuse, drop or move becomes the user's."""
        fitted: list[Turn] = []
        for turn in turns:
            if turn["role"] == "system" and not (
                self._system_later if fitted else self._system_first
            ):
                turn["role"] = "user"
            repeated = fitted and fitted[-1]["role"] == turn["role"] != "tool"
            if repeated and not self._repeats_roles and "tool_calls" not in fitted[-1]:
                turn["content"] = f"{fitted.pop()['content']}\n\n{turn['content']}"
            fitted.append(turn)
        return fitted


def _keeps(template: Template, *roles: str) -> bool:
    """Whether the template shows turns of these roles, in their order."""
    turns = [{"role": role, "content": f"probe-{n}"} for n, role in enumerate(roles)]
    try:
        text = template.render(turns)
    except ApiError:
        return False
    places = [text.find(turn["content"]) for turn in turns]
    return min(places) >= 0 and places == sorted(places)


def _short_id(call_id: str) -> str:
    """Mistral's templates insist on nine letters and digits."""
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
