"""What a pass through the model costs on this machine."""

import time

import numpy as np
from numpy.typing import NDArray

from ferrule.engine.runtime import Runtime

Numbers = NDArray[np.float64]

TILE = 64
"""From this many rows on, llama.cpp attends in tiles of this many, over all cells in the batch."""

_SIZES = (1, 2, 3, 4, 8, 16, 32)
_ROUNDS = (1.5, 6.0, 30.0)
"""When the sizes are timed, in seconds after loading. The best counts: a machine is often busy."""
_SLOW = 1.0
# Attending to a cell, as a multiple of its share of a row's arithmetic.
_CELL_ALONE, _CELL_IN_TILE, _CELL_MASKED = 10.0, 2.5, 0.5


class Costs:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seconds: dict[int, float] = {}
        now = time.monotonic()
        self._probes = [(now + delay, size) for delay in _ROUNDS for size in _SIZES]
        self._fit({size: 0.7 + 0.3 * size for size in _SIZES})

    @property
    def due_in(self) -> float | None:
        """The seconds until the next size is to be timed. None when that is over."""
        return max(0, self._probes[0][0] - time.monotonic()) if self._probes else None

    @property
    def guessed(self) -> bool:
        """Whether the first timing is still due. Later ones can wait for an idle moment."""
        return len(self._seconds) < len(_SIZES) - 2 and self.due_in == 0

    def probe(self) -> None:
        due, size = self._probes.pop(0)
        if (seconds := self._runtime.time_pass(size)) is not None:
            self._seconds[size] = min(seconds, self._seconds.get(size, seconds))
            if seconds > _SLOW and size >= _SIZES[-3]:
                self._probes = [probe for probe in self._probes if probe[0] != due]
        if all(size in self._seconds for size in _SIZES[:-2]):
            self._fit(self._seconds)

    def of(self, contexts: Numbers, cells: float, slices: int) -> Numbers:
        """The cost of a pass of the first row, the first two, and so on.

        Each row sees the cells in `contexts`, of `cells` in all. The first `slices` rows belong
        to different sequences.
        """
        rows = np.arange(1, len(contexts) + 1)
        attention = contexts.cumsum() * _CELL_ALONE
        attention[slices:] += (rows * cells - contexts.cumsum())[slices:] * _CELL_MASKED
        tiled = max(slices, TILE - 1)
        attention[tiled:] = -(-rows[tiled:] // TILE) * TILE * cells * _CELL_IN_TILE
        return np.asarray(self._weights[: len(rows)] + attention * self._cell)

    def _fit(self, known: dict[int, float]) -> None:
        sizes = sorted(known)
        before, last = sizes[-2:]
        row = max((known[last] - known[before]) / (last - before), known[last] / last / 8)
        rows = np.arange(1, self._runtime.batch_rows + 1)
        # Kernels take rows four at a time, and a remainder costs no less than a whole four.
        padded = np.where(rows > 4, -(-rows // 4) * 4, rows)
        measured = np.interp(padded, sizes, [known[size] for size in sizes])
        self._weights: Numbers = measured + row * (
            np.maximum(padded - last, 0) + (padded > rows) / 2
        )
        self._cell = row * self._runtime.attention_share
