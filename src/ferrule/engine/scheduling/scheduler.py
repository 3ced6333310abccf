"""Continuous batching: each step reads some tokens for every sequence that has any."""

import itertools
import time

from ferrule.core.events import Started
from ferrule.engine.protocol import ModelSpec
from ferrule.engine.runtime import Logits, Runtime, Span
from ferrule.engine.scheduling.cache import PrefixCache, common_length
from ferrule.engine.scheduling.queue import FairQueue
from ferrule.engine.scheduling.sequence import Sequence

_STEP_SECONDS = 0.6
_LEAST_PREFILL = 16
_HEADROOM = 16
_WORTH_WAITING = 16
_PASS_IN_CELLS = 16_000
"""About how many cells can be attended to in the time of one pass over the weights."""

Batch = list[tuple[Sequence, Span]]


class Scheduler:
    def __init__(self, runtime: Runtime, spec: ModelSpec, queue: FairQueue) -> None:
        self.queue = queue
        self.running: list[Sequence] = []  # The oldest comes first.
        self._runtime = runtime
        self._spec = spec
        self._cache = PrefixCache(runtime)
        self._rows = 64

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
            batch, began = self._plan(), time.monotonic()
            if all(map(self._decode, _passes(batch))):
                self._pace(sum(len(span.tokens) for _, span in batch), time.monotonic() - began)
            elif not self._cache.evict():
                self._preempt()
        except Exception as error:
            for sequence in list(self.running):
                self.remove(sequence, error)

    def _decode(self, batch: Batch) -> bool:
        """False if the model's memory is full."""
        if (logits := self._runtime.decode([span for _, span in batch])) is None:
            return False
        rows = iter(logits)
        for sequence, span in batch:
            assert sequence.slot
            sequence.slot.filled += len(span.tokens)
            if span.outputs:
                self._advance(sequence, next(rows))
        return True

    def _advance(self, sequence: Sequence, logits: Logits) -> None:
        try:
            sequence.emit(sequence.generation.advance(logits))
        except Exception as error:
            self.remove(sequence, error)
            return
        if sequence.slot and sequence.slot.filled > len(sequence.tokens) - 1:
            self._cache.cut(sequence.slot, len(sequence.tokens) - 1)
        if sequence.generation.finished:
            self.remove(sequence)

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

    def _plan(self) -> Batch:
        """Those with the least to read go first, so a long prompt holds up no running stream."""
        batch: Batch = []
        room = min(max(self._rows, len(self.running) + _LEAST_PREFILL), self._runtime.batch_rows)
        for sequence in self.running:
            if not sequence.slot and not self._awaits_prefix(sequence):
                sequence.slot = self._cache.open(sequence.account, sequence.tokens)
                sequence.emit(sequence.generation.begin(sequence.slot.filled))
        for sequence in sorted(self.running, key=lambda s: s.pending):
            if (slot := sequence.slot) and room:
                tokens = sequence.tokens[slot.filled : slot.filled + room]
                outputs = int(len(tokens) == sequence.pending)
                batch.append((sequence, Span(slot.number, slot.filled, tokens, outputs)))
                room -= len(tokens)
        return batch

    def _awaits_prefix(self, sequence: Sequence) -> bool:
        """Whether another sequence is about to compute a prefix that this one can then share."""
        coming = [
            common_length(other.tokens, sequence.tokens)
            for other in self.running
            if other.slot and other.account == sequence.account and other.pending > _WORTH_WAITING
        ]
        if not coming or not self._runtime.cuttable:
            return False
        cached, _ = self._cache.match(sequence.account, sequence.tokens)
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
        """Size the next batch by the speed of a full one. Kernels like multiples of 16."""
        if rows >= self._rows or seconds > _STEP_SECONDS:
            fitting = int(rows * _STEP_SECONDS / seconds) // 16 * 16
            self._rows = min(max(fitting, 32), self._runtime.batch_rows)


def _passes(batch: Batch) -> list[Batch]:
    """Split a batch by the length of its spans, where that is quicker.

    llama.cpp keeps each sequence's attention to its own cells only among spans of one length.
    In any other batch, every row attends to the cells of all.
    """
    groups: dict[int, Batch] = {}
    for entry in batch:
        groups.setdefault(len(entry[1].tokens), []).append(entry)
    cells = sum(span.position for _, span in batch)
    wasted = sum(len(span.tokens) * (cells - span.position) for _, span in batch)
    return list(groups.values()) if wasted > _PASS_IN_CELLS * (len(groups) - 1) else [batch]
