"""Choosing a token from logits."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ferrule.core.request import Sampling
from ferrule.engine.runtime import Logits

Mask = NDArray[np.bool_]

# A token this far below the best, in natural log, has less than one chance in 10^8.
_NEGLIGIBLE = 18.5
_GREEDY_BELOW = 1e-4


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._temperature = sampling.temperature or 0.0
        self._top_k = max(sampling.top_k or 0, 0)
        self._top_p = 1.0 if sampling.top_p is None else sampling.top_p
        self._presence = sampling.presence_penalty or 0.0
        self._frequency = sampling.frequency_penalty or 0.0
        self._random = np.random.default_rng(
            None if sampling.seed is None else sampling.seed % 2**64
        )
        self._counts: Counter[int] = Counter()

    def penalise(self, logits: Logits) -> None:
        if self._counts:
            counts = np.fromiter(self._counts.values(), np.float32)
            logits[list(self._counts)] -= self._presence + self._frequency * counts

    def note(self, token: int) -> None:
        if self._presence or self._frequency:
            self._counts[token] += 1

    def explore(self, logits: Logits, allowed: Mask) -> int:
        """Draw by the model's own odds, even at temperature 0: its first choice has failed."""
        return _EXPLORER.pick(logits, allowed)

    def pick(self, logits: Logits, allowed: Mask | None = None) -> int:
        best = int(logits.argmax())
        if allowed is not None and not allowed[best]:
            candidates = np.flatnonzero(allowed)
            best = int(candidates[logits[candidates].argmax()])
        if self._temperature < _GREEDY_BELOW or not np.isfinite(logits[best]):
            return best
        likely = logits >= logits[best] - _NEGLIGIBLE * self._temperature
        candidates = np.flatnonzero(likely if allowed is None else likely & allowed)
        if 0 < self._top_k < len(candidates):
            candidates = candidates[
                np.argpartition(logits[candidates], -self._top_k)[-self._top_k :]
            ]
        weights = np.exp((logits[candidates] - logits[best]) / self._temperature)
        if self._top_p < 1:
            weights[weights < _nucleus_floor(weights, self._top_p)] = 0
        totals = weights.cumsum(dtype=np.float64)
        return int(candidates[totals.searchsorted(self._random.random() * totals[-1], "right")])


def _nucleus_floor(weights: Logits, top_p: float) -> float:
    ordered = np.sort(weights)[::-1]
    totals = ordered.cumsum(dtype=np.float64)
    return float(ordered[totals.searchsorted(top_p * totals[-1])])


_EXPLORER = Sampler(Sampling(temperature=1.0, top_k=40))
