"""From an upstream's chunks to neutral events. Nothing in them is taken on trust."""

from ferrule.core.events import (
    Event,
    Finish,
    FinishReason,
    Output,
    Progress,
    Reasoning,
    Text,
    Usage,
)
from ferrule.core.request import Request, Tool
from ferrule.core.watch import Watch
from ferrule.upstream.calls import Calls
from ferrule.upstream.chunks import (
    CallDelta,
    Choice,
    Chunk,
    Counts,
    Delta,
    Details,
    Function,
    bad_reply,
)

CHARACTERS_PER_TOKEN = 4
_LONG_TOKEN = 12
_SLACK = 128
_OPENER, _CLOSER = "<think>", "</think>"
_ENDINGS = {"stop", "length", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence"}


class Reader:
    def __init__(
        self, request: Request, prompt: int, limit: int, as_answer: Tool | None, thinks: bool
    ) -> None:
        self.counts = Counts()
        """The upstream's latest."""
        self.said: list[str] = []
        self.cut = False
        """Whether Ferrule has ended the reply, and so wants no more of it."""
        self._request = request
        self._prompt = prompt
        self._limit = limit
        self._as_answer = as_answer
        self._calls = Calls(None if request.parallel_calls and not request.forced_tool else 1)
        self._stops = Watch(request.stop) if request.stop and not request.structured else None
        self._thought = Watch([_CLOSER]) if thinks else None
        self._opening: str | None = "" if thinks else None
        self._after_thought = False
        self._events: list[Output] = []
        self._after_calls: list[Output] = []
        self._deltas = self._characters = self._flowed = self._reasoned = self._counted_at = 0
        self._reason: str | None = None
        self._stop_sequence: str | None = None

    def take(self, chunk: Chunk) -> None:
        for choice in chunk.choices or ():
            if not (choice.index or self.cut or self._reason):
                self._choice(choice)
        if chunk.usage and not self.cut:
            self.counts, self._counted_at = chunk.usage, self._flowed

    def events(self) -> list[Event]:
        """What has come since the last call."""
        said, self._events = self._events + self._calls.events(), []
        return [Progress(self.usage()), *said]

    def finish(self, output: int | None) -> list[Event]:
        """`output` is a tokenizer's count, for when the upstream gives none."""
        if self._reason not in _ENDINGS:
            raise bad_reply("ended its reply early")
        self._release()
        usage = self.usage(output)
        # Some servers call a reply complete although the limit has cut a call.
        cut = self._reason == "length" or (self._calls.unfinished and usage.output >= self._limit)
        events = self._events + self._calls.events(True, cut)
        called = bool(self._calls)
        events += [] if cut else self._after_calls
        reason: FinishReason = "length" if cut else "tool_calls" if called else "stop"
        return [Progress(usage), *events, Finish(reason, usage, self._stop_sequence)]

    @property
    def counted(self) -> bool:
        return bool(self.counts.completion_tokens) and self._counted_at == self._flowed

    def usage(self, output: int | None = None) -> Usage:
        counts = self.counts
        read = _sane(counts.prompt_tokens, 2**31) or self._prompt
        told = _sane(counts.completion_tokens, self._limit)
        flowed = told + self._flowed - self._counted_at if told else self._flowed
        output = min(self._limit, flowed if output is None else output)
        cached = _sane((counts.prompt_tokens_details or Details()).cached_tokens, read)
        details = counts.completion_tokens_details or Details()
        reasoned = details.reasoning_tokens or counts.reasoning_tokens or self._reasoned
        return Usage(read, cached, output, _sane(reasoned, output))

    def _choice(self, choice: Choice) -> None:
        delta = choice.delta or choice.message or Delta()
        if text := self._within_limit(delta.reasoning_content or delta.reasoning):
            self._opening = self._thought = None
            self._reason_aloud(text)
        if text := self._within_limit(delta.content):
            self._content(text)
        for call in delta.tool_calls or ():
            if not self._request.tools:
                raise bad_reply("called a tool, and none was offered")
            if not self.cut:
                self._release()
                self._within_limit(self._calls.take(call), bool(call.id))
        if choice.finish_reason and not self.cut:
            self._reason = choice.finish_reason
            matched = choice.stop_reason or choice.matched_stop
            if isinstance(matched, str) and matched in self._request.stop:
                self._stop_sequence = matched

    def _within_limit(self, text: str | None, heading: bool = False) -> str:
        """Count a delta. Each but a call's heading is at least a token, and few tokens are long."""
        if not text or self.cut:
            return ""
        self._deltas += not heading
        room = self._limit * _LONG_TOKEN + _SLACK - self._characters
        self._characters += len(text)
        if self._deltas > self._limit or len(text) > room:
            self.cut, self._reason, self._flowed = True, "length", self._limit + self._counted_at
            return "" if self._deltas > self._limit else text[:room]
        self._flowed += _tokens(text)
        self.said.append(text)
        return text

    def _content(self, text: str) -> None:
        """A server with no parser for reasoning leaves it at the start of the content."""
        if self._opening is not None:
            text, self._opening = self._opening + text, None
            if _OPENER.startswith(text.lstrip()) and text.lstrip() != _OPENER:
                self._opening = text
                return
            if text.lstrip().startswith(_OPENER):
                text = text.lstrip().removeprefix(_OPENER).lstrip()
            else:
                self._thought = None
        if watch := self._thought:
            thought, closed = watch.feed(text.encode())
            self._reason_aloud(thought)
            if not closed:
                return
            text, self._thought, self._after_thought = watch.held[len(_CLOSER) :], None, True
        if self._after_thought:
            text = text.lstrip()
            self._after_thought = not text
        self._answer(text)

    def _answer(self, text: str) -> None:
        if self._stops:
            text, self._stop_sequence = self._stops.feed(text.encode())
            if self._stop_sequence:
                self.cut, self._reason, self._stops = True, "stop", None
        if self._as_answer and text:
            name = None if self._calls else self._as_answer.name
            self._calls.take(CallDelta(function=Function(name, text)))
        else:
            self._say(Text, text)

    def _reason_aloud(self, text: str) -> None:
        self._reasoned += _tokens(text)
        if self._request.budget:
            self._say(Reasoning, text)

    def _release(self) -> None:
        """Say what was held back in case it grew into a mark."""
        if self._opening is not None:
            text, self._opening, self._thought = self._opening, None, None
            self._answer(text)
        for watch, kind in ((self._thought, Reasoning), (self._stops, Text)):
            if watch:
                self._say(kind, watch.held)
                watch.held = ""

    def _say(self, kind: type[Text | Reasoning], text: str) -> None:
        events = self._after_calls if self._calls else self._events
        if events and isinstance(last := events[-1], kind):
            last.text += text
        elif text.strip() if self._calls else text:
            events.append(kind(text))


def _tokens(text: str) -> int:
    return len(text) // CHARACTERS_PER_TOKEN if len(text) > _LONG_TOKEN else int(bool(text))


def _sane(count: int | None, most: int) -> int:
    return min(max(count or 0, 0), most)
