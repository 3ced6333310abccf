"""A JSON answer or tool calls, by a grammar."""

import string

import numpy as np
from llguidance import LLMatcher

from ferrule.core.errors import ApiError
from ferrule.core.events import Arguments, CallEnd, CallStart, Text
from ferrule.core.request import new_id
from ferrule.core.watch import utf8
from ferrule.engine.decoding.calls import Cursor, Reader, Step
from ferrule.engine.decoding.drafts import NO_DRAFT, Draft, Habits
from ferrule.engine.decoding.foresight import Foresight
from ferrule.engine.decoding.grammars import Grammars, admits
from ferrule.engine.decoding.guard import BLANKS, TOO_BLANK, Excess
from ferrule.engine.decoding.prompter import Prompter
from ferrule.engine.decoding.sampler import Mask, Sampler
from ferrule.engine.decoding.transcript import Part, Transcript
from ferrule.engine.protocol import Rewind
from ferrule.engine.runtime import Logits

_MOST_TAKEN_BACK = 32
_MARKS = string.punctuation.encode()


class Structure:
    def __init__(
        self,
        transcript: Transcript,
        grammars: Grammars,
        habits: Habits,
        matcher: LLMatcher,
        reader: Reader,
    ) -> None:
        self._transcript = transcript
        self._grammars = grammars
        self._vocabulary = grammars.vocabulary
        self._matcher = matcher
        self._reader = reader
        self._foresight = Foresight(grammars, habits, matcher, reader)
        self._prompter = Prompter(grammars, matcher)
        self._decoder = utf8()
        self._cursor = Cursor()
        self._unsaid: list[tuple[Cursor, list[Step]]] = []
        """For each token that may yet be taken back: the cursor before it, and what it says."""
        self._vetoes: list[bytes] = []
        """Texts, less their blanks, that the JSON must not grow into."""
        self._choices: list[bytes] = []
        """The JSON after each sampled token that may yet be taken back."""
        self._rejected = b""
        self._replay: list[int] = []
        self._doubtful = 0

    def resume(self, rewind: Rewind) -> None:
        """Write an earlier answer again up to the value that failed, and choose anew there."""
        if self.admits(tokens := self._vocabulary.encode_plain(rewind.kept.decode())):
            self._replay = tokens
        self._rejected = _dense(rewind.rejected)
        self._vetoes.append(self._rejected)
        self._doubtful = len(rewind.rejected)

    def admits(self, tokens: list[int]) -> bool:
        return admits(self._matcher, tokens)

    def choose(self, logits: Logits, sampler: Sampler) -> int:
        if self._replay:
            return self._replay[0]
        # Endings are masked until the grammar accepts, or "stop" could mean half an object.
        allowed = self._grammars.mask(self._matcher)
        self._check()
        pick = sampler.explore if len(self._cursor.text) < self._doubtful else sampler.pick
        refused: list[tuple[tuple[bool, bool], int]] = []
        while (token := pick(logits, allowed)) not in self._vocabulary.endings:
            after, steps = self._reader.read(self._cursor, self._vocabulary.pieces[token])
            if (better := self._better(token, after, allowed)) is not None:
                token = pick(logits, better)
                after, steps = self._reader.read(self._cursor, self._vocabulary.pieces[token])
            text = self._cursor.text + b"".join(s for s in steps if isinstance(s, bytes))
            if (scan := after.scan) and scan.excess:
                scan.guard.lapses += scan.excess.lapse and not refused
                allowed = self._within(scan.excess, allowed)
            elif not any(self._grows_into(text, veto) for veto in self._vetoes):
                self._choices.append(text)
                break
            allowed[token] = False
            excess = scan and scan.excess
            refused.append(((excess is TOO_BLANK, bool(excess)), token))
            if not allowed.any():
                # The schema insists. A veto gives way first, and the bound on blanks last.
                return min(refused, key=lambda refusal: refusal[0])[1]
        return token

    def _better(self, token: int, after: Cursor, allowed: Mask) -> Mask | None:
        if after.blocks or not (self._cursor.scan and after.scan):
            return None
        tokens = [
            t for t in self._prompter.instead(self._cursor.scan, token, after.scan) if allowed[t]
        ]
        return np.bincount(tokens, minlength=len(allowed)) > 0 if tokens else None

    def _within(self, excess: Excess, allowed: Mask) -> Mask:
        starting_with = self._grammars.starting_with
        if not excess.wanted:
            return allowed & ~starting_with(excess.characters)
        # A string that may not end yet is likeliest to be waiting for a mark that it lacks.
        lacking = _MARKS.translate(None, self._cursor.text[-100:])
        ways = excess.characters, self._prompter.ways_to_end(), lacking
        return next((out for way in ways if (out := allowed & starting_with(way)).any()), allowed)

    def take(self, token: int) -> Part:
        del self._replay[:1]
        self._matcher.consume_token(token)
        self._check()
        piece = b"" if token in self._vocabulary.endings else self._vocabulary.pieces[token]
        after, steps = self._reader.read(self._cursor, piece)
        self._unsaid.append((self._cursor, steps))
        again = self._rejected and self._grows_into(after.text, self._rejected)
        repeat = after.scan and after.scan.repeat
        self._cursor = after
        if after.scan:
            self._foresight.note(after.scan)
        if veto := (again or repeat) and self._way_out(repeat or None):
            self._take_back(veto)
        elif self._matcher.is_stopped():
            self._transcript.reason = "tool_calls" if after.calls else "stop"
        if self._transcript.reason or not (self._reader.forbids_repeats or self._rejected):
            self.flush()
        return self

    def forced(self) -> list[int]:
        return list(self._replay) or self._matcher.compute_ff_tokens()

    def draft(self) -> Draft:
        return NO_DRAFT if self._replay else self._foresight.draft(self._cursor)

    def flush(self) -> None:
        for before, steps in self._unsaid:
            in_call = bool(before.calls)
            for step in steps:
                if isinstance(step, bytes):
                    self._transcript.say(Arguments if in_call else Text, self._decoder.decode(step))
                else:
                    in_call = True
                    self._transcript.events.append(CallStart(new_id(), step) if step else CallEnd())
        self._unsaid.clear()
        self._choices.clear()

    def _grows_into(self, text: bytes, veto: bytes) -> bool:
        return len(_dense(self._cursor.text)) < len(veto) and _dense(text).startswith(veto)

    def _way_out(self, repeat: tuple[int, int] | None) -> bytes | None:
        """What to forbid: the comma before a repeated item, or failing that the latest choice."""
        text = self._cursor.text
        options = [text[: repeat[0]].rstrip()] if repeat else []
        options += (choice for choice in reversed(self._choices) if text.startswith(choice))
        fresh = (option for option in options if _dense(option) not in self._vetoes)
        return next(fresh, None) if len(self._vetoes) < _MOST_TAKEN_BACK else None

    def _take_back(self, veto: bytes) -> None:
        self._vetoes.append(_dense(veto))
        count = 0
        while self._unsaid and len(self._cursor.text) >= len(veto):
            self._cursor, count = self._unsaid.pop()[0], count + 1
        self._matcher.rollback(count)
        self._transcript.taken_back, self._replay = count, []

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0][:200]
            raise ApiError(502, f"The schema's grammar failed while decoding: {reason}")


def _dense(text: bytes) -> bytes:
    return text.translate(None, BLANKS)
