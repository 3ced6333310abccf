"""Guesses at a reply's next tokens, and how often each kind of guess holds.

A guess only decides which rows are computed early. Every token is still chosen from its own logits.
"""

from collections.abc import Hashable
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from ferrule.engine.vocabulary import Vocabulary

LONGEST = 32
"""A draft's tokens."""

_MEMORY = 0.98
_PRIOR_TRIALS = 2.0
_SUREST = 0.995
_MATCHES = (10, 20, 40, 80)
_WINDOW = 2**17
_ECHO_PRIOR = 0.5


class Guess(NamedTuple):
    text: bytes
    kind: str
    """Guesses of one kind hold about equally often."""


class Habits:
    """What is learned of one model from all its replies. It holds no text but blanks."""

    def __init__(self) -> None:
        self.gaps: dict[Hashable, bytes] = {}
        self._tallies: dict[Hashable, tuple[float, float]] = {}

    def odds(self, kind: Hashable, prior: float) -> float:
        held, tried = self._tallies.get(kind, (0, 0))
        return min(_SUREST, (held + prior * _PRIOR_TRIALS) / (tried + _PRIOR_TRIALS))

    def note(self, kind: Hashable, held: bool) -> None:
        before, tried = self._tallies.get(kind, (0, 0))
        self._tallies[kind] = before * _MEMORY + held, tried * _MEMORY + 1


class Draft(NamedTuple):
    tokens: list[int]
    kinds: list[Hashable]
    """None for a token that the grammar forces."""
    chances: list[float]

    @property
    def odds(self) -> list[float]:
        """For each token, the chance that it and all before it hold."""
        return list(accumulate(self.chances, mul))

    def choices(self, count: int) -> list[int]:
        """After how many of its first `count` tokens the model has a choice to make."""
        count = min(count, len(self.tokens))
        return [n for n in range(count + 1) if not 0 < n < len(self.kinds) or self.kinds[n]]

    def part(self, start: int, end: int | None = None) -> "Draft":
        return Draft(self.tokens[start:end], self.kinds[start:end], self.chances[start:end])


NO_DRAFT = Draft([], [], [])


def tokenized(guesses: list[Guess], vocabulary: Vocabulary) -> tuple[list[int], list[Hashable]]:
    """A token's kind is that of the guesses which it covers, and whether it starts the first."""
    text = b"".join(guess.text for guess in guesses)
    try:
        whole = text.decode()
    except UnicodeDecodeError as error:
        whole = text[: error.start].decode()
    tokens, kinds, start, place = vocabulary.encode_plain(whole)[:LONGEST], [], 0, 0
    ends = list(accumulate(len(guess.text) for guess in guesses))
    for token in tokens:
        while place + 1 < len(ends) and ends[place] <= start:
            place += 1
        last, end = place, start + len(vocabulary.pieces[token])
        while last + 1 < len(ends) and ends[last] < end:
            last += 1
        opens = start == ends[place] - len(guesses[place].text)
        kinds.append((opens, *(guess.kind for guess in guesses[place : last + 1])))
        start = end
    return tokens, list(kinds)


class Echo:
    """Guesses that free text goes on as it did the last time that it ended like this."""

    def __init__(self, prompt: bytes, vocabulary: Vocabulary, habits: Habits) -> None:
        self._text = bytearray(prompt)
        self._vocabulary = vocabulary
        self._habits = habits
        self._written = 0

    def note(self, token: int) -> None:
        self._text += (piece := self._vocabulary.pieces[token])
        self._written += len(piece)

    def draft(self) -> Draft:
        text, guess, end = self._text, None, len(self._text) - 1
        for length in (length for length in _MATCHES if length <= self._written):
            if (at := text.rfind(text[-length:], max(0, len(text) - _WINDOW), end)) < 0:
                break
            end = at + length
            guess = Guess(bytes(text[end : end + 2 * LONGEST]), f"echo {length}")
        if not guess:
            return NO_DRAFT
        tokens, kinds = tokenized([guess], self._vocabulary)
        return Draft(tokens, kinds, [self._habits.odds(kind, _ECHO_PRIOR) for kind in kinds])
