"""One of the model's sequence ids, and what it has read."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field

import numpy as np

from ferrule.engine.protocol import Tile


def common_length(a: array[int], b: array[int]) -> int:
    size = min(len(a), len(b))
    differing = np.flatnonzero(np.frombuffer(a, np.int32, size) != np.frombuffer(b, np.int32, size))
    return int(differing[0]) if differing.size else size


@dataclass(eq=False)
class Slot:
    number: int
    account: int
    tokens: array[int]
    tiles: list[Tile]
    filled: int = 0
    """How many of `tokens` are in the model's memory."""
    stem: tuple[int, int] = (0, 0)
    """A digest of the start that it shares with other slots, and that start's length."""
    checkpoints: dict[int, object] = field(default_factory=dict)
    """By length, the keys of saved states that it can go back to."""
    pauses: list[int] = field(default_factory=list)
    """The lengths at which its state is to be saved."""

    def position(self, length: int) -> int:
        """Some models give a tile fewer positions than it has cells."""
        return length - sum(t.size - t.positions for t in self.tiles if t.start < length)

    @property
    def tile(self) -> Tile | None:
        """The one that is next to be read, if no text comes first."""
        return next((tile for tile in self.tiles if tile.start == self.filled), None)

    @property
    def readable(self) -> int:
        """How many tokens can be read in one go."""
        tiles = (tile.start for tile in self.tiles if tile.start >= self.filled)
        pauses = (pause for pause in self.pauses if pause > self.filled)
        return min((len(self.tokens), *tiles, *pauses)) - self.filled
