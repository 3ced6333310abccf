"""How much of the machine each embedded model gets."""

import ctypes
from pathlib import Path

import llama_cpp as llama
import psutil

from ferrule.config import ModelConfig
from ferrule.core.errors import SetupError
from ferrule.engine.files.variants import find_projector, split_parts
from ferrule.engine.protocol import ModelSpec
from ferrule.engine.vocabulary import Vocabulary

_CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")
_CGROUP_CPU = Path("/sys/fs/cgroup/cpu.max")
_GPU = 1
_SHARE = 0.8
_TOKENS_PER_SLOT = 1024
_LEAST_CONTEXT = 2048


def memory_bound(megabytes: int | None) -> int:
    if megabytes:
        return megabytes * 2**20
    return int(_SHARE * (_free_gpu_memory() or _host_memory()))


def size_model(path: Path, config: ModelConfig, memory: int) -> ModelSpec:
    vocabulary = Vocabulary(str(path))
    vocabulary.template()
    projector = None if config.vision is False else find_projector(path)
    if config.vision and not projector:
        raise SetupError(f"{config.source}: vision needs the model's mmproj file beside it")
    weights = sum(_file_bytes(file) for file in (path, projector) if file)
    token_bytes = _kv_bytes_per_token(vocabulary)
    # Half of what the weights leave, so that work buffers and other models have room.
    affordable = max(_LEAST_CONTEXT, (memory - weights) // 2 // token_bytes)
    own = _number(vocabulary, "context_length") or _LEAST_CONTEXT
    context = config.context or min(own, config.kv_tokens or affordable)
    wanted = min(config.slots * min(context, _TOKENS_PER_SLOT), affordable)
    kv_tokens = config.kv_tokens or max(context, wanted)
    if kv_tokens < context:
        raise SetupError(f"{config.source}: kv_tokens must be at least the context, {context}")
    return ModelSpec(
        path=str(path),
        context=context,
        kv_tokens=kv_tokens,
        slots=config.slots,
        threads=config.threads or _cores(),
        gpu_layers=config.gpu_layers,
        memory=weights + kv_tokens * token_bytes,
        projector=str(projector) if projector else None,
    )


def _number(vocabulary: Vocabulary, key: str) -> int:
    return int(vocabulary.metadata(f"{vocabulary.metadata('general.architecture')}.{key}") or 0)


def _kv_bytes_per_token(vocabulary: Vocabulary) -> int:
    """An upper bound: it counts every layer as full attention."""
    heads = _number(vocabulary, "attention.head_count") or 1
    head = _number(vocabulary, "embedding_length") // heads
    width = sum(_number(vocabulary, f"attention.{v}_length") or head for v in ("key", "value"))
    kv_heads = _number(vocabulary, "attention.head_count_kv") or heads
    return max(1, 2 * width * kv_heads * _number(vocabulary, "block_count"))


def _file_bytes(path: Path) -> int:
    return sum(path.with_name(name).stat().st_size for name in split_parts(path.name))


def _host_memory() -> int:
    return min([psutil.virtual_memory().total, *_cgroup(_CGROUP_MEMORY)])


def _cores() -> int:
    """More threads than real cores makes llama.cpp several times slower."""
    process = psutil.Process()
    counts = [psutil.cpu_count(logical=False) or 1]
    if hasattr(process, "cpu_affinity"):
        counts.append(len(process.cpu_affinity()))
    if quota := _cgroup(_CGROUP_CPU):
        counts.append(max(1, quota[0] // quota[1]))
    return min(counts)


def _cgroup(file: Path) -> list[int]:
    words = file.read_text().split() if file.exists() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def _free_gpu_memory() -> int:
    ggml = llama.llama_cpp._lib
    ggml.ggml_backend_dev_get.restype = ctypes.c_void_p
    found, free, total = 0, ctypes.c_size_t(), ctypes.c_size_t()
    for index in range(ggml.ggml_backend_dev_count()):
        device = ctypes.c_void_p(ggml.ggml_backend_dev_get(ctypes.c_size_t(index)))
        if ggml.ggml_backend_dev_type(device) == _GPU:
            ggml.ggml_backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
            found += free.value
    return found
