"""The prefix cache: what each of the model's slots has read, and for whom."""

from __future__ import annotations

from array import array

from cachetools import LRUCache

from ferrule.engine.protocol import Tile
from ferrule.engine.runtime import Runtime
from ferrule.engine.scheduling.slot import Slot, common_length

_STEM = 64
_OPENING = 12
"""A template may write the last tokens of a prompt otherwise, once their turn is history."""
_WORTH_SAVING = 16
_CHECKPOINTS = 4


class PrefixCache:
    """Slots of one account share the memory of their common prefixes. Accounts share nothing.

    A model whose memory cannot be cut can go back only to where its state was saved.
    """

    def __init__(self, runtime: Runtime, state_bytes: int) -> None:
        self._runtime = runtime
        self._free = list(range(runtime.slots))
        self._busy: list[Slot] = []
        self._idle: list[Slot] = []  # The longest unused comes first.
        self._states: LRUCache[object, bytes] = LRUCache(state_bytes, len)

    def match(self, account: int, tokens: array[int]) -> tuple[int, int, Slot | None]:
        """The longest reusable prefix, the longest common one, and the slot to take it from."""
        # The last token is always read again, for its logits.
        common = [
            (min(common_length(slot.tokens, tokens), slot.filled, len(tokens) - 1), slot)
            for slot in self._busy + self._idle
            if slot.account == account
        ]
        usable = ((self._reachable(slot, length), slot) for length, slot in common)
        length, source = max(usable, key=lambda match: match[0], default=(0, None))
        return length, max((length for length, _ in common), default=0), source

    def open(self, account: int, tokens: array[int], tiles: list[Tile]) -> Slot:
        if not self._free:
            self.evict()
        length, common, source = self.match(account, tokens)
        self._busy.append(slot := Slot(self._free.pop(), account, tokens, tiles))
        if source and length:
            self._runtime.share(source.number, slot.number, slot.position(length))
            slot.checkpoints, slot.filled = dict(source.checkpoints), length
            if length < source.filled:
                self.cut(slot, length)
            elif source in self._idle:
                self.drop(source)
        stem = slot.filled // _STEM * _STEM
        slot.stem = hash((account, tokens[:stem].tobytes())), stem
        if not self._runtime.cuttable:
            # Where it parts from another, as after a system prompt, and where the next turn may.
            ends = common, len(tokens) - _OPENING
            slot.pauses = [end for end in ends if end >= slot.filled + _WORTH_SAVING]
        return slot

    def advance(self, slot: Slot, count: int) -> None:
        slot.filled += count
        if slot.filled in slot.pauses:
            state, key = self._runtime.save(slot.number), object()
            if len(state) <= self._states.maxsize:
                self._states[key], slot.checkpoints[slot.filled] = state, key
            for length in sorted(slot.checkpoints)[1 : 1 - _CHECKPOINTS]:
                del slot.checkpoints[length]

    def cut(self, slot: Slot, length: int) -> None:
        """Forget what came after so many tokens, or after fewer if the model cannot do that."""
        if not self._runtime.cuttable:
            slot.checkpoints = {n: key for n, key in slot.checkpoints.items() if n <= length}
            length = self._checkpoint(slot, length)
            state = self._states[slot.checkpoints[length]] if length else None
            length = length if state and self._runtime.restore(slot.number, state) else 0
        slot.filled = length
        self._runtime.cut(slot.number, slot.position(length))

    def close(self, slot: Slot) -> None:
        """Keep a slot's memory for as long as nothing else needs it."""
        if slot.filled:
            self._busy.remove(slot)
            self._idle.append(slot)
        else:
            self.drop(slot)

    def drop(self, slot: Slot) -> None:
        (self._busy if slot in self._busy else self._idle).remove(slot)
        self._runtime.cut(slot.number, 0)
        self._free.append(slot.number)

    def evict(self) -> bool:
        if not self._idle:
            return False
        self.drop(self._idle[0])
        return True

    def _reachable(self, slot: Slot, length: int) -> int:
        whole = self._runtime.cuttable or length == slot.filled
        return length if whole else self._checkpoint(slot, length)

    def _checkpoint(self, slot: Slot, length: int) -> int:
        kept = (n for n, key in slot.checkpoints.items() if n <= length and key in self._states)
        return max(kept, default=0)
