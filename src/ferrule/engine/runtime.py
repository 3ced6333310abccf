"""llama.cpp's weights and memory, as the scheduler needs them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from ferrule.engine import native
from ferrule.engine.protocol import ModelSpec

Logits = NDArray[np.float32]

_IDLE_SLOTS = 64


class Span(NamedTuple):
    """Tokens that continue one slot. The last `outputs` of them get logits."""

    slot: int
    position: int
    tokens: Sequence[int]
    outputs: int


class Runtime(Protocol):
    slots: int
    batch_rows: int
    cuttable: bool
    """Whether a slot's memory can be cut, and so shared, at any position."""

    def decode(self, spans: list[Span]) -> list[Logits] | None:
        """Logits in order, valid until the next call. None, and no change, if memory is full."""

    def share(self, source: int, target: int, length: int) -> None: ...

    def cut(self, slot: int, length: int) -> None: ...

    def close(self) -> None: ...


class LlamaRuntime:
    def __init__(self, spec: ModelSpec) -> None:
        model = self._model = native.load_model(spec.path, gpu_layers=spec.gpu_layers)
        self.cuttable = not (
            llama.llama_model_is_recurrent(model)
            or llama.llama_model_is_hybrid(model)
            or llama.llama_model_n_swa(model)
        )
        self.slots = spec.slots + (_IDLE_SLOTS if self.cuttable else 0)
        self.batch_rows = min(512, spec.kv_tokens)
        self._context: Any = llama.llama_init_from_model(model, self._parameters(spec))
        if not self._context:
            llama.llama_model_free(model)
            raise native.failure(f"No room for the cache of {spec.path}; lower kv_tokens")
        self._memory: Any = llama.llama_get_memory(self._context)
        self._width = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._batch: Any = llama.llama_batch_ext_init(self._context)

    def _parameters(self, spec: ModelSpec) -> Any:
        params = llama.llama_context_default_params()
        params.n_ctx = spec.kv_tokens
        params.n_batch = params.n_ubatch = self.batch_rows
        params.n_seq_max = self.slots
        params.n_threads = params.n_threads_batch = spec.threads
        params.kv_unified = True  # Otherwise sharing part of a slot aborts the process.
        params.swa_full = False
        params.no_perf = True
        return params

    def decode(self, spans: list[Span]) -> list[Logits] | None:
        batch, wanted = self._batch, []
        llama.llama_batch_ext_clear(batch)
        position = llama.llama_pos()
        for span in spans:
            for offset, token in enumerate(span.tokens):
                row = llama.llama_batch_ext_add_token(batch, span.slot, token)
                position.value = span.position + offset
                llama.llama_batch_ext_set_pos(batch, row, position)
                if offset >= len(span.tokens) - span.outputs:
                    llama.llama_batch_ext_set_output_logits(batch, row, True)
                    wanted.append(row)
        status = llama.llama_process(self._context, llama.LLAMA_PROCESS_TYPE_DECODE, batch)
        if status == 1:
            return None
        if status:
            raise native.failure(f"llama.cpp failed with status {status}")
        rows = (llama.llama_get_logits_ith(self._context, row) for row in wanted)
        return [np.ctypeslib.as_array(row, (self._width,)) for row in rows]

    def share(self, source: int, target: int, length: int) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def cut(self, slot: int, length: int) -> None:
        llama.llama_memory_seq_rm(self._memory, slot, length or -1, -1)

    def close(self) -> None:
        llama.llama_batch_ext_free(self._batch)
        llama.llama_free(self._context)
        llama.llama_model_free(self._model)
