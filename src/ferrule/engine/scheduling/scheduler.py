"""Continuous batching: each step is one pass through the model, for some of the sequences."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ferrule.core.events import Started
from ferrule.engine.decoding.drafts import NO_DRAFT
from ferrule.engine.protocol import ModelSpec
from ferrule.engine.runtime import Logits, Runtime, Span
from ferrule.engine.scheduling.cache import PrefixCache
from ferrule.engine.scheduling.costs import TILE, Costs
from ferrule.engine.scheduling.plan import Offer, plan
from ferrule.engine.scheduling.queue import FairQueue
from ferrule.engine.scheduling.sequence import Sequence
from ferrule.engine.scheduling.slot import Slot, common_length

_STEP_SECONDS = 0.7
_LEAST_ROWS = 32
_HEADROOM = 16
_WORTH_WAITING = 16
_STATE_BYTES = 4 * 2**30
_FEW = 2
_ALONE = 4
_NEAR = 512
"""Prompts this near in length are read in the order of their coming."""


class Scheduler:
    def __init__(self, runtime: Runtime, spec: ModelSpec, queue: FairQueue) -> None:
        self.queue = queue
        self.running: list[Sequence] = []  # The oldest comes first.
        self.costs = Costs(runtime)
        self._runtime = runtime
        self._spec = spec
        self._cache = PrefixCache(runtime, min(_STATE_BYTES, spec.memory))
        self._rows = TILE
        self._passes = 0
        self._last_long = 0
        """The number of the last pass that a long prompt led."""

    @property
    def busy(self) -> bool:
        return bool(self.running or self.queue)

    def add(self, sequence: Sequence) -> None:
        self.queue.add(sequence)
        sequence.emit([Started()])

    def remove(self, sequence: Sequence, error: Exception | None = None) -> None:
        self.queue.discard(sequence)
        if sequence in self.running:
            self.running.remove(sequence)
            if sequence.slot:
                (self._cache.drop if error else self._cache.close)(sequence.slot)
        sequence.end(error)

    def step(self) -> None:
        self._admit()
        try:
            self._open_slots()
            turns = self._turns()
            self._passes += 1
            self._last_long = self._passes if _is_long(turns[0][1]) else self._last_long
            fitted = self._look(*turns[0]) if turns[0][1].tile else self._read(turns)
            if not fitted and not self._cache.evict():
                self._preempt()
        except Exception as error:
            for sequence in list(self.running):
                self.remove(sequence, error)

    def _turns(self) -> list[tuple[Sequence, Slot]]:
        """Long prompts take turns with a round of the others, so that no stream stalls."""

        def place(turn: tuple[Sequence, Slot]) -> tuple[int, int]:
            sequence, slot = turn
            if _is_long(slot):
                return 1, sequence.pending // _NEAR
            return 0 if sequence.served < self._last_long else 2, sequence.served

        return sorted(((s, s.slot) for s in self.running if s.slot), key=place)

    def _read(self, turns: list[tuple[Sequence, Slot]]) -> bool:
        """False if the model's memory is full."""
        # A great prompt has the next pass, so it must not lengthen the streams' own as well.
        turns = turns[:1] + [t for t in turns[1:] if t[1].readable and not _is_great(t[1])]
        offers = [self._offer(*turn) for turn in turns]
        if self.costs.guessed and len(offers) <= _FEW and any(offer.odds for offer in offers):
            self.costs.probe()
        offers[0] = self._padded(offers[0], turns[0][0])
        # With no stream to hold up, a pass may be as long as the kernels like.
        most = max(self._rows, len(turns)) * (_ALONE if len(self.running) == 1 else 1)
        counts = plan(offers, self.costs, min(most, self._runtime.batch_rows))
        batch = [(*turn, _span(*turn, n)) for turn, n in zip(turns, counts, strict=True) if n]
        began = time.monotonic()
        if (logits := self._runtime.decode([span for _, _, span in batch])) is None:
            return False
        self._pace(sum(counts), time.monotonic() - began)
        for (sequence, slot, span), rows in zip(batch, logits, strict=True):
            sequence.served, drafted = self._passes, len(span.tokens) - sequence.pending
            with self._alone_failing(sequence):
                self._cache.advance(slot, len(span.tokens))
                if rows:
                    self._advance(sequence, slot, rows, drafted)
        return True

    def _offer(self, sequence: Sequence, slot: Slot) -> Offer:
        sure, odds = slot.readable, []
        if self._runtime.cuttable and sure == sequence.pending and sure < self._rows * _ALONE:
            odds = sequence.generation.draft().odds
        return Offer(sure, odds, slot.filled + min(sure, TILE), *slot.stem)

    def _padded(self, offer: Offer, sequence: Sequence) -> Offer:
        """With a long context, a whole tile of rows costs less than most of one."""
        rows, ends = offer.sure + len(offer.odds), offer.sure == sequence.pending
        room = len(sequence.tokens) + TILE < self._spec.context
        pads = self._runtime.cuttable and ends and room and 1 < rows < TILE
        return offer._replace(odds=[*offer.odds, *[0.0] * (TILE - rows)]) if pads else offer

    def _advance(self, sequence: Sequence, slot: Slot, rows: list[Logits], drafted: int) -> None:
        events, kept = sequence.generation.advance(rows, drafted)
        sequence.emit(events)
        if slot.filled > kept:
            self._cache.cut(slot, kept)
        if sequence.generation.finished:
            self.remove(sequence)

    def _look(self, sequence: Sequence, slot: Slot) -> bool:
        tile = slot.tile
        assert tile
        picture = sequence.generation.task.pictures[tile.picture]
        with self._alone_failing(sequence):
            if not self._runtime.look(slot.number, slot.position(slot.filled), picture, tile.chunk):
                self._cache.cut(slot, slot.filled)
                return False
            self._cache.advance(slot, tile.size)
        return True

    @contextmanager
    def _alone_failing(self, sequence: Sequence) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.remove(sequence, error)

    def _admit(self) -> None:
        while self.queue and len(self.running) < self._spec.slots:
            sequence = self.queue.first(self.running)
            if self.running and self._footprint([*self.running, sequence]) > self._spec.kv_tokens:
                return
            self.queue.take(sequence)
            self.running.append(sequence)

    def _footprint(self, sequences: list[Sequence]) -> int:
        """The memory that these need now, in tokens. What they may yet write is not counted."""
        total = sum(len(sequence.tokens) + _HEADROOM for sequence in sequences)
        if not self._runtime.cuttable:
            return total
        ordered = sorted(sequences, key=lambda s: (s.account, s.tokens.tobytes()))
        pairs = (pair for pair in itertools.pairwise(ordered) if pair[0].account == pair[1].account)
        return total - sum(common_length(a.tokens, b.tokens) for a, b in pairs)

    def _open_slots(self) -> None:
        for sequence in self.running:
            if not sequence.slot and not self._awaits_prefix(sequence):
                tiles = sequence.generation.task.tiles
                sequence.slot = self._cache.open(sequence.account, sequence.tokens, tiles)
                sequence.emit(sequence.generation.begin(sequence.slot.filled))

    def _awaits_prefix(self, sequence: Sequence) -> bool:
        """Whether another sequence is about to compute a prefix that this one can then share."""
        coming = [
            common_length(other.tokens, sequence.tokens)
            for other in self.running
            if other.slot and other.account == sequence.account and other.pending > _WORTH_WAITING
        ]
        if not coming or not self._runtime.cuttable:
            return False
        cached, _, _ = self._cache.match(sequence.account, sequence.tokens)
        return max(coming) > cached + _WORTH_WAITING

    def _preempt(self) -> None:
        """Send the newest sequence back to the queue. It will read its tokens again."""
        if len(self.running) == 1:
            raise MemoryError("One sequence does not fit the KV cache")
        sequence = self.running.pop()
        if sequence.slot:
            self._cache.drop(sequence.slot)
            sequence.slot = None
        self.queue.put_back(sequence)

    def _pace(self, rows: int, seconds: float) -> None:
        """Bound the next pass by the speed of a large one."""
        if rows >= min(self._rows, TILE) or seconds > _STEP_SECONDS:
            fitting = int(rows * _STEP_SECONDS / seconds)
            unit = TILE if fitting >= TILE else 16
            self._rows = min(max(fitting // unit * unit, _LEAST_ROWS), self._runtime.batch_rows)


def _is_long(slot: Slot) -> bool:
    return len(slot.tokens) - slot.filled > TILE or slot.tile is not None


def _is_great(slot: Slot) -> bool:
    return _is_long(slot) and len(slot.tokens) - slot.stem[1] > 2 * _NEAR


def _span(sequence: Sequence, slot: Slot, count: int) -> Span:
    tokens, outputs = list(sequence.tokens[slot.filled : slot.filled + count]), []
    if (drafted := count - sequence.pending) >= 0:
        draft = sequence.generation.draft() if drafted else NO_DRAFT
        tokens += (draft.tokens + tokens[-1:] * drafted)[:drafted]  # Past its end comes padding.
        outputs = [sequence.pending - 1 + place for place in draft.choices(drafted)]
    return Span(slot.number, slot.position(slot.filled), tokens, outputs)
