"""The files that describe a Transformers checkpoint, and whether Ferrule can convert it."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from ferrule.core.errors import SetupError

CONFIG = "config.json"
GENERATION = "generation_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
TEMPLATE = "chat_template.jinja"
PREPROCESSOR = "preprocessor_config.json"
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
DESCRIPTIONS = {GENERATION, TOKENIZER, TOKENIZER_CONFIG, TEMPLATE, PREPROCESSOR, _INDEX}
_LLAMA = {"LlamaForCausalLM", "llama"}
_SMOLVLM = {"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"}

_T = TypeVar("_T")
_Size = Annotated[int, msgspec.Meta(gt=0)]


class Rope(msgspec.Struct):
    rope_type: str | None = None
    type: str = "default"
    rope_theta: float | None = None
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_max_position_embeddings: int = 8192

    @property
    def kind(self) -> str:
        return self.rope_type or self.type


class Config(msgspec.Struct):
    """config.json, with the defaults of Transformers' Llama."""

    vocab_size: _Size
    hidden_size: _Size
    intermediate_size: _Size
    num_hidden_layers: _Size
    num_attention_heads: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    hidden_act: str = "silu"
    max_position_embeddings: _Size = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None
    tie_word_embeddings: bool = False
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rope(self) -> Rope:
        return self.rope_scaling or self.rope_parameters or Rope()

    @property
    def rope_base(self) -> float:
        return self.rope.rope_theta or self.rope_theta


class Generation(msgspec.Struct):
    eos_token_id: int | list[int] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None


class _Packing(msgspec.Struct):
    quant_method: str = "another tool"


class _Kind(msgspec.Struct):
    architectures: list[str] | None = None
    model_type: str = "unnamed"
    quantization_config: _Packing | None = None


class _Composite(msgspec.Struct):
    text_config: Config


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def unconvertible(origin: str, reason: str) -> SetupError:
    return SetupError(
        f"Cannot convert {origin}: {reason}. Use a GGUF build of the model instead: "
        "a .gguf file, or a hub repository of them (its name usually ends in -GGUF)."
    )


def check_files(names: Collection[str], origin: str) -> None:
    if _WEIGHTS not in names and _INDEX not in names:
        if any(name.endswith((".bin", ".pt", ".pth")) for name in names):
            raise unconvertible(origin, "its weights are PyTorch files, not safetensors")
        raise unconvertible(origin, f"it has no {_WEIGHTS}")
    if CONFIG not in names:
        raise unconvertible(origin, f"it has no {CONFIG}")


def read_config(folder: Path, origin: str) -> Config:
    if has_vision(folder, origin):
        config = read_json(folder / CONFIG, _Composite, origin).text_config
    else:
        config = read_json(folder / CONFIG, Config, origin)
    if config.rope.kind not in {"default", "linear", "llama3"}:
        raise unconvertible(origin, f"it uses {config.rope.kind} RoPE scaling")
    if config.hidden_act != "silu":
        raise unconvertible(origin, f"it uses the {config.hidden_act} activation")
    return config


def shards(folder: Path, origin: str) -> list[str]:
    if not (folder / _INDEX).exists():
        return [_WEIGHTS]
    names = sorted(set(read_json(folder / _INDEX, _Index, origin).weight_map.values()))
    if any(Path(name).name != name for name in names):
        raise unconvertible(origin, f"its {_INDEX} names files in other folders")
    return names


def read_json(path: Path, shape: type[_T], origin: str) -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        raise unconvertible(origin, f"it has no {path.name}") from None
    except msgspec.DecodeError as error:
        raise unconvertible(origin, f"its {path.name} is not as expected ({error})") from error


def read_optional(path: Path, shape: type[_T], origin: str) -> _T:
    return read_json(path, shape, origin) if path.exists() else shape()


def has_vision(folder: Path, origin: str) -> bool:
    """Refuses a kind of model that cannot be converted."""
    kind = read_json(folder / CONFIG, _Kind, origin)
    architecture = kind.architectures[0] if kind.architectures else kind.model_type
    if architecture not in _LLAMA | _SMOLVLM:
        reason = f"its architecture is {architecture}, and only Llama and SmolVLM convert"
        raise unconvertible(origin, reason)
    if packing := kind.quantization_config:
        raise unconvertible(origin, f"it is already quantized with {packing.quant_method}")
    return architecture in _SMOLVLM
