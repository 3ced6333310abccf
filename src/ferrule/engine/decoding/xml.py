"""Arguments written as `<parameter=name>` blocks: their grammar, and their reading as JSON."""

import json
from typing import NamedTuple

from ferrule.core.backend import Shape
from ferrule.core.watch import possible_start
from ferrule.schema.values import decode, encode

_CLOSER = "\n</parameter>\n"
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "$defs"}

RULES = [f"text[lazy]: /(?s:.*)/ {json.dumps(_CLOSER)}"]


class Parameter(NamedTuple):
    name: str
    required: bool
    bare: bool
    """A string that is written without quotes or escapes. Any other value is JSON."""
    grammar: str


def parameters(shape: Shape) -> list[Parameter] | None:
    """None if the schema is more than a list of named values, which this form cannot write."""
    root = decode(shape.steering)
    members, required = root.get("properties", {}), root.get("required", [])
    members = {name: member for name, member in members.items() if member is not False}
    members = {name: {} if member is True else member for name, member in members.items()}
    open_ended = not members and root.get("additionalProperties", False) is not False
    odd = any(not name.isprintable() or ">" in name for name in members)
    if set(root) - _PLAIN_OBJECT or set(required) - set(members) or open_ended or odd:
        return None
    context = {"$defs": root.get("$defs", {})}
    found = []
    for name, member in members.items():
        keywords, choices = set(member) - {"type"}, member.get("enum", [None])
        if member.get("type") == "string" and not keywords:
            bare, value = True, "text"
        elif keywords == {"enum"} and all(isinstance(c, str) and c.isprintable() for c in choices):
            bare, value = True, f"({' | '.join(_literal(c + _CLOSER) for c in choices)})"
        else:
            bare, value = False, f"%json {encode(member | context).decode()} {_literal(_CLOSER)}"
        found.append(Parameter(name, name in required, bare, f"{_literal(_opener(name))} {value}"))
    return found


def grammar(found: list[Parameter]) -> str:
    return " ".join(p.grammar if p.required else f"({p.grammar})?" for p in found)


def _opener(name: str) -> str:
    return f"<parameter={name}>\n"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class Blocks(NamedTuple):
    """How far one call's blocks have been read. Bytes are kept as Latin-1, so none is split."""

    parameters: list[Parameter]
    held: str = ""
    current: Parameter | None = None
    opened: int = 0

    def fed(self, piece: bytes) -> tuple["Blocks", bytes]:
        """The JSON that a piece adds. After the last block, what follows comes through as it is."""
        held, current, count, out = (
            self.held + piece.decode("latin-1"),
            self.current,
            self.opened,
            "",
        )
        while True:
            if current:
                value, closed, rest = held.partition(_CLOSER)
                if not closed:
                    cut = possible_start(held, _CLOSER)
                    value, rest = held[:cut], held[cut:]
                out += _literal(value)[1 : None if closed else -1] if current.bare else value
                held = rest
                if not closed:
                    break
                current = None
            elif held.startswith("</"):
                out, held = out + ("}" if count else "{}") + held, ""
                break
            elif ">\n" in held:
                head, _, held = held.partition(">\n")
                name = head.partition("=")[2]
                current = next(
                    p for p in self.parameters if p.name.encode().decode("latin-1") == name
                )
                out += f"{', ' if count else '{'}{_literal(name)}: " + '"' * current.bare
                count += 1
            else:
                break
        return Blocks(self.parameters, held, current, count), out.encode("latin-1")
