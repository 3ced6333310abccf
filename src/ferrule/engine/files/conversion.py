"""Turns a folder of Llama safetensors into a quantized GGUF, without PyTorch."""

import errno
import shutil
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from gguf import GGUFWriter, RopeScalingType
from rich.console import Console
from rich.progress import Progress

from ferrule.engine.files import checkpoint
from ferrule.engine.files.cache import Entry
from ferrule.engine.files.checkpoint import Config, Generation
from ferrule.engine.files.projector import write_projector
from ferrule.engine.files.quantization import (
    BYTES_PER_WEIGHT,
    check_quantization,
    default_quantization,
    quantize,
)
from ferrule.engine.files.vocabulary import read_vocabulary
from ferrule.engine.files.weights import Weight, read_weights, rope_divisors


def convert(folder: Path, quantization: str | None, entry: Entry) -> list[Path]:
    """The model's file, and its projector's if it has vision."""
    check_quantization(quantization)
    checkpoint.check_files([path.name for path in folder.iterdir()], entry.origin)
    config = checkpoint.read_config(folder, entry.origin)
    weights = read_weights(folder, config, entry.origin)
    chosen = quantization or default_quantization(sum(weight.count for weight in weights))

    def write(target: Path) -> None:
        _check_space(entry.scratch, weights, chosen)
        original = entry.scratch / "original"
        writer = _describe(original, folder, config, entry)
        with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
            with closing(writer):
                _write_head(writer, config, weights)
                _write_weights(writer, progress.track(weights, description="Converting"))
            task = progress.add_task(f"Quantizing to {chosen}", total=None)
            quantize(original, target, chosen)
            progress.update(task, total=1, completed=1)

    files = [entry.store(f"{entry.name}-{chosen}.gguf", write)]
    if checkpoint.has_vision(folder, entry.origin):
        project = partial(write_projector, folder, config, entry.origin)
        files.append(entry.store(f"mmproj-{entry.name}-Q8_0.gguf", project))
    return files


def _check_space(scratch: Path, weights: list[Weight], quantization: str) -> None:
    needed = sum(w.size + w.count * BYTES_PER_WEIGHT[quantization] for w in weights)
    free = shutil.disk_usage(scratch).free
    if needed > free:
        message = f"Converting needs {needed / 1e9:.1f} GB and the disk has {free / 1e9:.1f} GB"
        raise OSError(errno.ENOSPC, message, str(scratch))


def _describe(path: Path, folder: Path, config: Config, entry: Entry) -> GGUFWriter:
    writer = GGUFWriter(path, "llama")
    writer.add_name(entry.name)
    _add_shape(writer, config)
    _add_rope(writer, config)
    generation = checkpoint.read_optional(folder / checkpoint.GENERATION, Generation, entry.origin)
    _add_sampling(writer, generation)
    read_vocabulary(folder, config, entry.origin).write(writer)
    return writer


def _add_shape(writer: GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _add_rope(writer: GGUFWriter, config: Config) -> None:
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_base)
    if config.rope.kind == "linear":
        writer.add_rope_scaling_type(RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(config.rope.factor)


def _add_sampling(writer: GGUFWriter, generation: Generation) -> None:
    if generation.temperature is not None:
        writer.add_sampling_temp(generation.temperature)
    if generation.top_p is not None:
        writer.add_sampling_top_p(generation.top_p)
    if generation.top_k is not None:
        writer.add_sampling_top_k(generation.top_k)


def _write_head(writer: GGUFWriter, config: Config, weights: list[Weight]) -> None:
    """Everything before the weights' data: GGUF lists every tensor ahead of the first."""
    computed = {"rope_freqs.weight": rope_divisors(config)} if config.rope.kind == "llama3" else {}
    for name, data in computed.items():
        writer.add_tensor_info(name, data.shape, data.dtype, data.nbytes)
    for weight in weights:
        shape = weight.stored.shape
        writer.add_tensor_info(weight.name, shape, np.dtype("f4"), weight.size, weight.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for data in computed.values():
        writer.write_tensor_data(data)


def _write_weights(writer: GGUFWriter, weights: Iterable[Weight]) -> None:
    for weight in weights:
        writer.write_tensor_data(weight.read())
