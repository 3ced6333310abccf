"""The grammar of a reply that is JSON, tool calls or either, and the reading of one."""

import json
from functools import cache
from typing import NamedTuple

from ferrule.engine.decoding import xml
from ferrule.engine.decoding.guard import BLANKS, Guard
from ferrule.engine.decoding.scanner import Place, Scan
from ferrule.engine.profiles import BARE
from ferrule.engine.protocol import Task, Tools
from ferrule.engine.vocabulary import Vocabulary


def reply_grammar(task: Task, vocabulary: Vocabulary) -> str:
    if task.tools and task.tools.syntax == BARE:
        return f"start: %json {next(iter(task.tools.shapes.values())).steering}"
    options = [f"%json {task.answer.steering}"] if task.answer else []
    rules = _call_rules(task.tools, vocabulary) if task.tools else []
    return "\n".join([f"start: {' | '.join(options + ['calls'] * bool(rules))}", *rules])


def _call_rules(tools: Tools, vocabulary: Vocabulary) -> list[str]:
    def literal(text: str) -> str:
        return " ".join(
            f"<[{vocabulary.special[part]}]>" if place % 2 else json.dumps(part)
            for place, part in enumerate(vocabulary.split(text))
            if part
        )

    syntax, calls = tools.syntax, []
    for name, shape in tools.shapes.items():
        blocks = xml.parameters(shape) if syntax.xml else None
        arguments = f"%json {shape.steering}" if blocks is None else xml.grammar(blocks)
        calls.append(f"{literal(name + syntax.middle)} {arguments} {literal(syntax.tail)}")
    more = f"({literal(syntax.again)} call)*" if tools.parallel and syntax.again else ""
    return [
        f"calls: {literal(syntax.trigger + syntax.head)} call {more} {literal(syntax.end)}",
        f"call: {' | '.join(f'call_{n}' for n in range(len(calls)))}",
        *(f"call_{n}: {call}" for n, call in enumerate(calls)),
        *(xml.RULES if syntax.xml else []),
    ]


class Cursor(NamedTuple):
    """How far a reply has been read. Never changed, so a token can be tried and thrown away."""

    between: bytes = b""
    """The syntax since the last JSON value, less its blanks."""
    scan: Scan | None = None
    blocks: xml.Blocks | None = None
    calls: int = 0

    @property
    def text(self) -> bytes:
        return self.scan.text if self.scan else b""


Step = str | bytes | None
"""A call's name, more of the JSON in hand, or the end of a call."""


class Reader:
    def __init__(self, task: Task, prompt: bytes) -> None:
        self.prompt = prompt
        shapes = ({"": task.answer} if task.answer else {}) | (
            task.tools.shapes if task.tools else {}
        )
        self._start = cache(lambda name: Scan(Guard(shapes[name], prompt)))
        self.forbids_repeats = any(shape.unique for shape in shapes.values())
        self._tools = tools = task.tools
        self._may_answer = task.answer is not None
        self._names: dict[bytes, str] = {}
        if tools:
            syntax = tools.syntax
            self._trigger = _dense(syntax.trigger)
            leads = syntax.trigger + syntax.head, syntax.tail + (syntax.again or "")
            self._names = {_dense(a + n + syntax.middle): n for a in leads for n in tools.shapes}

    def read(self, cursor: Cursor, piece: bytes) -> tuple[Cursor, list[Step]]:
        steps: list[Step] = []
        while piece:
            read = self._in_json if cursor.scan else self._in_syntax
            cursor, piece = read(cursor, piece, steps)
        return cursor, steps

    def _in_syntax(self, cursor: Cursor, piece: bytes, steps: list[Step]) -> tuple[Cursor, bytes]:
        if self._tools and self._tools.syntax == BARE:
            steps.extend(self._tools.shapes)
            return Cursor(scan=self._start(*self._tools.shapes), calls=1), piece
        between = cursor.between + piece[:1].strip(BLANKS)
        if self._may_answer and not cursor.calls and not self._could_be_call(between):
            return Cursor(scan=self._start("")), cursor.between + piece
        if not self._tools or (name := self._names.get(between)) is None:
            return cursor._replace(between=between), piece[1:]
        steps.append(name)
        found = xml.parameters(self._tools.shapes[name]) if self._tools.syntax.xml else None
        blocks = None if found is None else xml.Blocks(found)
        return Cursor(b"", self._start(name), blocks, cursor.calls + 1), piece[1:]

    def _could_be_call(self, between: bytes) -> bool:
        return bool(self._names) and self._trigger.startswith(between[: len(self._trigger)])

    def _in_json(self, cursor: Cursor, piece: bytes, steps: list[Step]) -> tuple[Cursor, bytes]:
        assert cursor.scan
        blocks, before = cursor.blocks, len(cursor.scan.text)
        if not before and not (blocks and blocks.held):
            piece = piece.lstrip(BLANKS)
        if blocks:
            blocks, piece = blocks.fed(piece)
        scan = cursor.scan.fed(piece)
        if scan.place is not Place.END or not cursor.calls or scan.repeat:
            steps.append(piece)
            return cursor._replace(scan=scan, blocks=blocks), b""
        steps += [scan.text[before : scan.start], None]
        return Cursor(calls=cursor.calls), scan.text[scan.start :]


def _dense(text: str) -> bytes:
    return text.encode().translate(None, BLANKS)
