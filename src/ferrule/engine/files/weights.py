"""A Llama checkpoint's tensors under llama.cpp's names and in its layout, read one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from ferrule.engine.files.checkpoint import Config, shards, unconvertible

_FLOATS = {"F32", "F16", "BF16"}


@dataclass(frozen=True)
class Weight:
    name: str
    stored: LocalTensor
    rotary_heads: int | None

    @property
    def kind(self) -> GGMLQuantizationType:
        # llama.cpp's kernels take norms and biases in F32 only.
        return GGMLQuantizationType[self.stored.dtype if len(self.stored.shape) > 1 else "F32"]

    @property
    def count(self) -> int:
        return int(np.prod(self.stored.shape))

    @property
    def size(self) -> int:
        return self.count * gguf.GGML_QUANT_SIZES[self.kind][1]

    def read(self) -> NDArray[np.generic]:
        data: NDArray[np.generic] = np.asarray(self.stored.mmap_bytes())
        if len(self.stored.shape) == 1:
            data = gguf.dequantize(data, GGMLQuantizationType[self.stored.dtype])
        if self.rotary_heads is None:
            return data
        # Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours.
        half = self.stored.shape[0] // self.rotary_heads // 2
        return data.reshape(self.rotary_heads, 2, half, -1).swapaxes(1, 2).ravel()


def read_weights(folder: Path, config: Config, origin: str) -> list[Weight]:
    stored = {n.replace(".text_model.", "."): t for n, t in stored_tensors(folder, origin)}
    weights = []
    for theirs, ours, shape in _modules(config):
        heads = _rotary_heads(theirs, config)
        tensor = stored.get(f"{theirs}.weight")
        if tensor is None or tensor.shape != shape:
            raise unconvertible(origin, f"it has no {theirs}.weight of shape {shape}")
        weights.append(Weight(f"{ours}.weight", tensor, heads))
        if bias := stored.get(f"{theirs}.bias"):
            weights.append(Weight(f"{ours}.bias", bias, heads))
    if others := {weight.stored.dtype for weight in weights} - _FLOATS:
        raise unconvertible(origin, f"its weights are already quantized to {min(others)}")
    return weights


def rope_divisors(config: Config) -> NDArray[np.float32]:
    """Llama 3's scaling: fast rotations are kept, slow ones stretched, and the rest blended."""
    rope = config.rope
    frequencies = config.rope_base ** -(np.arange(0, config.head_size, 2) / config.head_size)
    turns = frequencies * rope.original_max_position_embeddings / (2 * np.pi)
    bounds = [rope.low_freq_factor, rope.high_freq_factor]
    return np.asarray(1 / np.interp(turns, bounds, [1 / rope.factor, 1]), dtype=np.float32)


def stored_tensors(folder: Path, origin: str) -> Iterator[tuple[str, LocalTensor]]:
    for name in shards(folder, origin):
        try:
            tensors = SafetensorsLocal(folder / name).tensors
            for tensor in tensors.values():
                # Mapping reads nothing, but fails if the file ends before the tensor does.
                tensor.mmap_bytes()
        except (FileNotFoundError, KeyError, ValueError) as error:
            raise unconvertible(origin, f"{name} is missing, cut short or damaged") from error
        yield from tensors.items()


def _modules(config: Config) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each module's name in Transformers, its name in llama.cpp and the shape of its weight."""
    width, inner = config.hidden_size, config.intermediate_size
    queries = config.num_attention_heads * config.head_size
    keys = config.kv_heads * config.head_size
    yield "model.embed_tokens", "token_embd", (config.vocab_size, width)
    yield "model.norm", "output_norm", (width,)
    if not config.tie_word_embeddings:
        yield "lm_head", "output", (config.vocab_size, width)
    layer = [
        ("input_layernorm", "attn_norm", (width,)),
        ("self_attn.q_proj", "attn_q", (queries, width)),
        ("self_attn.k_proj", "attn_k", (keys, width)),
        ("self_attn.v_proj", "attn_v", (keys, width)),
        ("self_attn.o_proj", "attn_output", (width, queries)),
        ("post_attention_layernorm", "ffn_norm", (width,)),
        ("mlp.gate_proj", "ffn_gate", (inner, width)),
        ("mlp.up_proj", "ffn_up", (inner, width)),
        ("mlp.down_proj", "ffn_down", (width, inner)),
    ]
    for index in range(config.num_hidden_layers):
        for theirs, ours, shape in layer:
            yield f"model.layers.{index}.{theirs}", f"blk.{index}.{ours}", shape


def _rotary_heads(module: str, config: Config) -> int | None:
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.kv_heads}
    return heads.get(module.rpartition(".")[2])
