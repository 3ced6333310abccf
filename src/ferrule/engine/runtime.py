"""llama.cpp's weights and memory, as the scheduler needs them."""

import ctypes
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from ferrule.core.errors import SetupError
from ferrule.engine import native
from ferrule.engine.protocol import ModelSpec, Outline

Logits = NDArray[np.float32]

_IDLE_SLOTS = 63
_IDLE_STATES = 1
"""Where memory cannot be cut, each slot has a state of its own, which is large."""
_ROWS, _ROWS_WITH_VISION = 512, 2048
_FULL = 1
_UNCUTTABLE_PART = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


class Span(NamedTuple):
    """Tokens that continue one slot."""

    slot: int
    position: int
    tokens: Sequence[int]
    outputs: Sequence[int]
    """The places of those that get logits."""


class Runtime(Protocol):
    slots: int
    batch_rows: int
    cuttable: bool
    """Whether a slot's memory can be cut, and so shared, at any position."""
    attention_share: float
    """The arithmetic of attending to one cell, over that of one row's way through the weights."""

    def decode(self, spans: list[Span]) -> list[list[Logits]] | None:
        """Each span's logits, valid until the next call. None, and no change, if memory is full."""

    def time_pass(self, rows: int) -> float | None:
        """The seconds that so many rows take, with no context. None if memory is full."""

    def outline(self, size: tuple[int, int]) -> Outline: ...

    def look(self, slot: int, position: int, picture: bytes, chunk: int) -> bool:
        """Read one tile. False if memory is full; some of it may then have been read."""

    def share(self, source: int, target: int, position: int) -> None: ...

    def cut(self, slot: int, position: int) -> None: ...

    def save(self, slot: int) -> bytes:
        """The part of a slot's memory that cannot be cut."""

    def restore(self, slot: int, state: bytes) -> bool: ...

    def close(self) -> None: ...


class LlamaRuntime:
    def __init__(self, spec: ModelSpec) -> None:
        model = self._model = native.load_model(spec.path, gpu_layers=spec.gpu_layers)
        self.cuttable = not (
            llama.llama_model_is_recurrent(model)
            or llama.llama_model_is_hybrid(model)
            or llama.llama_model_n_swa(model)
        )
        self.slots = spec.slots + (_IDLE_SLOTS if self.cuttable else _IDLE_STATES)
        self.batch_rows = min(_ROWS_WITH_VISION if spec.projector else _ROWS, spec.kv_tokens)
        per_cell = 2 * llama.llama_model_n_embd(model) * llama.llama_model_n_layer(model)
        self.attention_share = per_cell / llama.llama_model_n_params(model)
        self._context: Any = llama.llama_init_from_model(model, self._parameters(spec))
        if not self._context:
            llama.llama_model_free(model)
            raise native.failure(f"No room for the cache of {spec.path}; lower kv_tokens")
        self._memory: Any = llama.llama_get_memory(self._context)
        self._row = ctypes.c_float * llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._batch: Any = llama.llama_batch_ext_init(self._context)
        self._projector = None
        if spec.projector:
            from ferrule.engine.vision import Projector

            try:
                self._projector = Projector(spec, model, self._context, self.batch_rows)
            except SetupError:
                self.close()
                raise

    def _parameters(self, spec: ModelSpec) -> Any:
        params = llama.llama_context_default_params()
        params.n_ctx = spec.kv_tokens
        params.n_batch = params.n_ubatch = self.batch_rows
        params.n_seq_max = self.slots + 1  # The last is for timing.
        params.n_threads = params.n_threads_batch = spec.threads
        params.kv_unified = True  # Otherwise sharing part of a slot aborts the process.
        params.swa_full = False
        params.no_perf = True
        return params

    def decode(self, spans: list[Span]) -> list[list[Logits]] | None:
        batch, wanted, position = self._batch, [], (llama.llama_pos * 4)()
        llama.llama_batch_ext_clear(batch)
        for span in spans:
            rows = []
            for place, token in enumerate(span.tokens, span.position):
                rows.append(llama.llama_batch_ext_add_token(batch, span.slot, token))
                position[0] = place
                llama.llama_batch_ext_set_pos(batch, rows[-1], position)
            wanted.append([rows[place] for place in span.outputs])
            for row in wanted[-1]:
                llama.llama_batch_ext_set_output_logits(batch, row, True)
        if not _fits(llama.llama_process(self._context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)):
            return None
        return [list(map(self._logits, rows)) for rows in wanted]

    def _logits(self, row: int) -> Logits:
        first: Any = llama.llama_get_logits_ith(self._context, row)
        return np.frombuffer(self._row.from_address(ctypes.addressof(first.contents)), np.float32)

    def time_pass(self, rows: int) -> float | None:
        began = time.perf_counter()
        fitted = self.decode([Span(self.slots, 0, range(rows), [rows - 1])])
        self.cut(self.slots, 0)
        return time.perf_counter() - began if fitted else None

    def outline(self, size: tuple[int, int]) -> Outline:
        assert self._projector
        return self._projector.outline(size)

    def look(self, slot: int, position: int, picture: bytes, chunk: int) -> bool:
        assert self._projector
        return _fits(self._projector.look(slot, position, picture, chunk))

    def share(self, source: int, target: int, position: int) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, 0, position)

    def cut(self, slot: int, position: int) -> None:
        llama.llama_memory_seq_rm(self._memory, slot, position or -1, -1)

    def save(self, slot: int) -> bytes:
        size = llama.llama_state_seq_get_size_ext(self._context, slot, _UNCUTTABLE_PART)
        state: Any = (ctypes.c_uint8 * size)()
        llama.llama_state_seq_get_data_ext(self._context, state, size, slot, _UNCUTTABLE_PART)
        return bytes(state)

    def restore(self, slot: int, state: bytes) -> bool:
        data: Any = ctypes.cast(ctypes.c_char_p(state), ctypes.POINTER(ctypes.c_uint8))
        where = slot, _UNCUTTABLE_PART
        return bool(llama.llama_state_seq_set_data_ext(self._context, data, len(state), *where))

    def close(self) -> None:
        if self._projector:
            self._projector.close()
        llama.llama_batch_ext_free(self._batch)
        llama.llama_free(self._context)
        llama.llama_model_free(self._model)


def _fits(status: int) -> bool:
    if status not in (0, _FULL):
        raise native.failure(f"llama.cpp failed with status {status}")
    return status != _FULL
