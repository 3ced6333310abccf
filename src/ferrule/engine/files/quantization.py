"""Which quantization a converted model gets, and the call that applies it."""

import ctypes
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import llama_cpp

from ferrule.core.errors import SetupError

# Those that need no importance matrix, with a bound on the bytes that each takes for a weight.
BYTES_PER_WEIGHT = {
    **dict.fromkeys(["Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_NL", "IQ4_XS", "Q4_0"], 0.8),
    **dict.fromkeys(["Q4_1", "Q4_K_S", "Q4_K_M", "Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M"], 0.9),
    **dict.fromkeys(["Q6_K", "Q8_0"], 1.1),
    **dict.fromkeys(["F16", "BF16"], 2.0),
}


def default_quantization(parameters: int) -> str:
    """Small models lose much accuracy at four bits, and save little memory."""
    return "Q8_0" if parameters < 1_000_000_000 else "Q4_K_M"


def check_quantization(quantization: str | None) -> None:
    if quantization and quantization not in BYTES_PER_WEIGHT:
        raise SetupError(
            f"Ferrule cannot quantize to {quantization}. Use one of: {', '.join(BYTES_PER_WEIGHT)}."
        )


def quantize(original: Path, target: Path, quantization: str) -> None:
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    call = partial(
        llama_cpp.llama_model_quantize, bytes(original), bytes(target), ctypes.pointer(parameters)
    )
    logger = logging.getLogger("llama-cpp-python")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # On the main thread, Ctrl-C would land in llama.cpp's log callback and be discarded.
        with ThreadPoolExecutor(1) as pool:
            failed = pool.submit(call).result()
    finally:
        logger.setLevel(level)
    if failed:
        raise SetupError(
            f"llama.cpp could not write {target.name}: the disk is full or the weights are "
            "damaged. Free some space, or use a GGUF build of the model."
        )
