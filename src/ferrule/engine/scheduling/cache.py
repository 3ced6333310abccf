"""The prefix cache: what each of the model's slots has read, and for whom."""

from __future__ import annotations

from array import array
from dataclasses import dataclass

import numpy as np

from ferrule.engine.runtime import Runtime


def common_length(a: array[int], b: array[int]) -> int:
    size = min(len(a), len(b))
    differing = np.flatnonzero(np.frombuffer(a, np.int32, size) != np.frombuffer(b, np.int32, size))
    return int(differing[0]) if differing.size else size


@dataclass(eq=False)
class Slot:
    number: int
    account: int
    tokens: array[int]
    filled: int
    """How many of `tokens` are in the model's memory."""


class PrefixCache:
    """Slots of one account share the memory of their common prefixes. Accounts share nothing."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._free = list(range(runtime.slots))
        self._busy: list[Slot] = []
        self._idle: list[Slot] = []  # The longest unused comes first.

    def match(self, account: int, tokens: array[int]) -> tuple[int, Slot | None]:
        """The longest reusable prefix. The last token is always read again, for its logits."""
        slots = self._busy + self._idle if self._runtime.cuttable else []
        matches = (
            (min(common_length(slot.tokens, tokens), slot.filled, len(tokens) - 1), slot)
            for slot in slots
            if slot.account == account
        )
        return max(matches, key=lambda match: match[0], default=(0, None))

    def open(self, account: int, tokens: array[int]) -> Slot:
        if not self._free:
            self.evict()
        length, source = self.match(account, tokens)
        slot = Slot(self._free.pop(), account, tokens, length)
        self._busy.append(slot)
        if source and length:
            self._runtime.share(source.number, slot.number, length)
            if source in self._idle and length == source.filled:
                self.drop(source)
        return slot

    def close(self, slot: Slot) -> None:
        """Keep a slot's memory for as long as nothing else needs it."""
        if self._runtime.cuttable and slot.filled:
            self._busy.remove(slot)
            self._idle.append(slot)
        else:
            self.drop(slot)

    def cut(self, slot: Slot, length: int) -> None:
        """Forget tokens that were taken back."""
        slot.filled = length if self._runtime.cuttable else 0
        self._runtime.cut(slot.number, slot.filled)

    def drop(self, slot: Slot) -> None:
        (self._busy if slot in self._busy else self._idle).remove(slot)
        self._runtime.cut(slot.number, 0)
        self._free.append(slot.number)

    def evict(self) -> bool:
        if not self._idle:
            return False
        self.drop(self._idle[0])
        return True
