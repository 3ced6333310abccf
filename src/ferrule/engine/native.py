"""Loading a GGUF file with llama.cpp."""

import ctypes
import os
from typing import Any

import llama_cpp as llama

from ferrule.core.errors import SetupError

_LOG_ERROR = 4
_last_errors: list[str] = []


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def keep_errors(level: int, text: bytes, _: Any) -> None:
    if level == _LOG_ERROR and len(_last_errors) < 8:
        _last_errors.append(text.decode(errors="replace").strip())


def failure(what: str) -> SetupError:
    """An error that gives llama.cpp's own reason."""
    reason = _last_errors[0] if _last_errors else "no reason was given"
    _last_errors.clear()
    return SetupError(f"{what}: {reason}")


def load_model(path: str, vocab_only: bool = False, gpu_layers: int = 0) -> Any:
    llama.llama_log_set(keep_errors, ctypes.c_void_p(0))
    llama.llama_backend_init()
    _last_errors.clear()
    params = llama.llama_model_default_params()
    params.vocab_only = vocab_only
    params.n_gpu_layers = gpu_layers
    model = llama.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise failure(f"llama.cpp cannot load {path}")
    return model


def metadata(model: llama.llama_model_p, key: str) -> str | None:
    buffer: Any = ctypes.create_string_buffer(256)
    found = llama.llama_model_meta_val_str(model, key.encode(), buffer, len(buffer)) >= 0
    return buffer.value.decode() if found else None
