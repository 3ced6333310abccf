"""A JSON answer or tool calls, by a grammar."""

from llguidance import LLMatcher

from ferrule.core.errors import ApiError
from ferrule.core.events import Arguments, CallEnd, CallStart, Text
from ferrule.core.request import new_id
from ferrule.engine.decoding.calls import Cursor, Reader
from ferrule.engine.decoding.grammars import Grammars
from ferrule.engine.decoding.sampler import Sampler
from ferrule.engine.decoding.transcript import Part, Transcript, utf8
from ferrule.engine.runtime import Logits


class Structure:
    def __init__(
        self, transcript: Transcript, grammars: Grammars, matcher: LLMatcher, reader: Reader
    ) -> None:
        self._transcript = transcript
        self._grammars = grammars
        self._vocabulary = grammars.vocabulary
        self._matcher = matcher
        self._reader = reader
        self._decoder = utf8()
        self._cursor = Cursor()

    def admits(self, tokens: list[int]) -> bool:
        return self._matcher.validate_tokens(tokens) == len(tokens)

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        # Endings are masked until the grammar accepts, or "stop" could mean half an object.
        allowed = self._grammars.mask(self._matcher)
        self._check()
        while (token := sampler.pick(logits, allowed)) not in self._vocabulary.endings:
            scan = self._reader.read(self._cursor, self._vocabulary.pieces[token])[0].scan
            if not scan or (excess := scan.excess) is None:
                break
            allowed &= self._grammars.starting_with(excess.characters) == excess.wanted
            allowed[token] = False
            if not allowed.any():
                break  # The schema itself asks for more than the bound.
        return token

    def take(self, token: int) -> Part:
        self._matcher.consume_token(token)
        self._check()
        if token not in self._vocabulary.endings:
            self._read(self._vocabulary.pieces[token])
        if self._matcher.is_stopped():
            self._transcript.reason = "tool_calls" if self._cursor.calls else "stop"
        return self

    def forced(self) -> list[int]:
        return self._matcher.compute_ff_tokens()

    def flush(self) -> None:
        pass

    def _read(self, piece: bytes) -> None:
        self._cursor, steps = self._reader.read(self._cursor, piece)
        for step in steps:
            if isinstance(step, bytes):
                kind = Arguments if self._cursor.calls else Text
                self._transcript.say(kind, self._decoder.decode(step))
            else:
                self._transcript.events.append(CallStart(new_id(), step) if step else CallEnd())

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0][:200]
            raise ApiError(502, f"The schema's grammar failed while decoding: {reason}")
