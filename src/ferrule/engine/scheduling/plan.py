"""Which rows go into the next pass: those that make the most progress for their cost."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ferrule.engine.scheduling.costs import Costs

_TRIES = 16
_STEP_SAVED = 0.75
"""A draft that holds saves less than a whole step, as the next draft might have held too."""


class Offer(NamedTuple):
    """The rows that one sequence could use."""

    sure: int
    odds: Sequence[float]
    """For each token of its draft, the chance that it and all before it hold."""
    context: int
    stem: Hashable
    stem_length: int
    """So many of its cells are shared by all offers of the same stem."""


def plan(offers: list[Offer], costs: Costs, most: int) -> list[int]:
    """How many rows each offer gets. The first gets some, and none is passed over for a later."""
    if len(offers) == 1 and offers[0].sure == 1 and not offers[0].odds:
        return [1]
    sizes = [min(offer.sure, most) + len(offer.odds) for offer in offers]
    worth = np.array([w for o in offers for w in (*[1.0] * min(o.sure, most), *o.odds)])
    order = np.argsort(-worth, kind="stable")
    worth, owners = worth[order], np.repeat(np.arange(len(offers)), sizes)[order]
    contexts = np.array([offer.context for offer in offers], np.float64)[owners]
    cells, best, taken = _cells(offers), -np.inf, owners[:1]
    singles = next((n for n, offer in enumerate(offers) if offer.sure > 1), len(offers))
    for count in range(len(offers), 0, -(1 + (len(offers) - 1) // _TRIES)):
        rows = np.flatnonzero(owners < count)[:most]
        cost = costs.of(contexts[rows], cells[count - 1], min(singles, count))
        progress = worth[rows].cumsum()
        # Alone, a row competes with a step of its own; among others, with their rows.
        merit = progress * cost[0] * _STEP_SAVED - cost if len(offers) == 1 else progress / cost
        if merit[end := int(merit.argmax())] > best:
            best, taken = merit[end], owners[rows[: end + 1]]
    return list(map(int, np.bincount(taken, minlength=len(offers))))


def _cells(offers: list[Offer]) -> list[int]:
    """The cells of the first offer, of the first two, and so on."""
    totals, stems = [0], set()
    for offer in offers:
        totals.append(totals[-1] + offer.context - offer.stem_length * (offer.stem in stems))
        stems.add(offer.stem)
    return totals[1:]
