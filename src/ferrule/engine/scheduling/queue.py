"""Requests that wait for a slot."""

import time
from collections import Counter, deque

from ferrule.core.errors import overloaded
from ferrule.engine.scheduling.sequence import Sequence

_PACE_SAMPLES = 32


class FairQueue:
    """The account with the fewest sequences running goes first, and equals take turns."""

    def __init__(self, bound: int, patience: float) -> None:
        self._bound = bound
        self._patience = patience
        self._lines: dict[int, deque[Sequence]] = {}
        self._moved = 0.0
        self._gaps: deque[float] = deque(maxlen=_PACE_SAMPLES)

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def add(self, sequence: Sequence) -> None:
        own = len(self._lines.get(sequence.account, ()))
        # An account's line is never longer than the room that it leaves to the others.
        if own >= self._bound - len(self):
            raise overloaded("The queue is full", self._pace)
        ahead = sum(min(len(line), own + 1) for line in self._lines.values())
        if (wait := ahead * self._pace) > self._patience:
            raise overloaded(f"The wait would be about {wait:.0f} s", wait - self._patience)
        if not self._lines:
            self._moved = time.monotonic()
        self._lines.setdefault(sequence.account, deque()).append(sequence)

    def put_back(self, sequence: Sequence) -> None:
        if not self._lines:
            self._moved = time.monotonic()
        self._lines.setdefault(sequence.account, deque()).appendleft(sequence)

    def first(self, running: list[Sequence]) -> Sequence:
        shares = Counter(sequence.account for sequence in running)
        return self._lines[min(self._lines, key=shares.__getitem__)][0]

    def take(self, sequence: Sequence) -> None:
        now = time.monotonic()
        self._gaps.append(now - self._moved)
        self._moved = now
        self._lines[sequence.account] = self._lines.pop(sequence.account)
        self.discard(sequence)

    def discard(self, sequence: Sequence) -> None:
        line = self._lines.get(sequence.account)
        if line and sequence in line:
            line.remove(sequence)
            if not line:
                del self._lines[sequence.account]

    @property
    def _pace(self) -> float:
        """Seconds from one admission to the next, of late."""
        return sum(self._gaps) / _PACE_SAMPLES
