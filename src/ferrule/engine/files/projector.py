"""The vision tower of a SmolVLM checkpoint, as the projector file that llama.cpp loads."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import gguf
import msgspec
import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter
from numpy.typing import NDArray

from ferrule.engine.files import checkpoint
from ferrule.engine.files.checkpoint import Config, unconvertible
from ferrule.engine.files.weights import stored_tensors

_PARTS = ("model.vision_model.", "model.connector.")


class _Tower(msgspec.Struct):
    """With the defaults of Transformers."""

    hidden_size: int = 1152
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 16
    image_size: int = 224
    patch_size: int = 32
    layer_norm_eps: float = 1e-6


class _Whole(msgspec.Struct):
    vision_config: _Tower
    scale_factor: int = 2


class _Preprocessor(msgspec.Struct):
    image_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    image_std: tuple[float, float, float] = (0.5, 0.5, 0.5)


def write_projector(folder: Path, config: Config, origin: str, target: Path) -> None:
    whole = checkpoint.read_json(folder / checkpoint.CONFIG, _Whole, origin)
    colours = checkpoint.read_optional(folder / checkpoint.PREPROCESSOR, _Preprocessor, origin)
    with closing(GGUFWriter(target, "clip")) as writer:
        _describe(writer, whole, colours)
        writer.add_vision_projection_dim(config.hidden_size)
        for name, data in _tensors(folder, whole.vision_config, origin):
            packs = data.ndim == 2 and data.shape[1] % 32 == 0 and "embd" not in name
            kind = GGMLQuantizationType.Q8_0 if packs else GGMLQuantizationType.F32
            writer.add_tensor(name, gguf.quantize(data, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _describe(writer: GGUFWriter, whole: _Whole, colours: _Preprocessor) -> None:
    """No longest edge is named: with one, even an icon is enlarged to 17 tiles."""
    tower = whole.vision_config
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projector_scale_factor(whole.scale_factor)
    writer.add_vision_image_size(tower.image_size)
    writer.add_vision_patch_size(tower.patch_size)
    writer.add_vision_embedding_length(tower.hidden_size)
    writer.add_vision_feed_forward_length(tower.intermediate_size)
    writer.add_vision_block_count(tower.num_hidden_layers)
    writer.add_vision_head_count(tower.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean(colours.image_mean)
    writer.add_vision_image_std(colours.image_std)


def _tensors(folder: Path, tower: _Tower, origin: str) -> Iterator[tuple[str, NDArray[np.float32]]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, tower.num_hidden_layers)
    for theirs, tensor in stored_tensors(folder, origin):
        if theirs.startswith(_PARTS):
            if not (ours := names.get_name(theirs, (".weight", ".bias"))):
                raise unconvertible(origin, f"its tensor {theirs} is unknown")
            data = gguf.dequantize(tensor.mmap_bytes(), GGMLQuantizationType[tensor.dtype])
            yield ours, data.reshape(tensor.shape)
