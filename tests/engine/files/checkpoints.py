"""A made-up Transformers checkpoint, and a NumPy Llama that says what its logits should be."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tests.support.tiny import CHATML, MERGES, PIECES

WIDTH, INNER, HEADS, KV_HEADS, HEAD, VOCABULARY = 64, 96, 4, 2, 32, 288
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
}
FLAGS = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
START, END, CALL = range(len(PIECES), len(PIECES) + 3)
TOKENIZER = {
    "version": "1.0",
    "model": {"type": "BPE", "vocab": {p: i for i, p in enumerate(PIECES)}, "merges": MERGES},
    "pre_tokenizer": BYTE_LEVEL,
    "added_tokens": [
        {"id": START, "content": "<|im_start|>", "special": True, **FLAGS},
        {"id": END, "content": "<|im_end|>", "special": True, **FLAGS},
        {"id": CALL, "content": "<tool_call>", "special": False, **FLAGS},
    ],
}
LAYER = "model.layers.0"
SHAPES = {
    "model.embed_tokens.weight": (VOCABULARY, WIDTH),
    "model.norm.weight": (WIDTH,),
    "lm_head.weight": (VOCABULARY, WIDTH),
    f"{LAYER}.input_layernorm.weight": (WIDTH,),
    f"{LAYER}.self_attn.q_proj.weight": (HEADS * HEAD, WIDTH),
    f"{LAYER}.self_attn.q_proj.bias": (HEADS * HEAD,),
    f"{LAYER}.self_attn.k_proj.weight": (KV_HEADS * HEAD, WIDTH),
    f"{LAYER}.self_attn.v_proj.weight": (KV_HEADS * HEAD, WIDTH),
    f"{LAYER}.self_attn.o_proj.weight": (WIDTH, HEADS * HEAD),
    f"{LAYER}.post_attention_layernorm.weight": (WIDTH,),
    f"{LAYER}.mlp.gate_proj.weight": (INNER, WIDTH),
    f"{LAYER}.mlp.up_proj.weight": (INNER, WIDTH),
    f"{LAYER}.mlp.down_proj.weight": (WIDTH, INNER),
}


def weights() -> dict[str, np.ndarray]:
    """Multiples of 1/64, which every stored type holds exactly."""
    random = np.random.default_rng(0)
    return {
        name: (random.integers(-16, 17, shape) / 64 + (len(shape) == 1)).astype(np.float32)
        for name, shape in SHAPES.items()
    }


def write_checkpoint(folder: Path, *, dtype: str = "BF16", sharded: bool = False) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    amend(folder / "config.json", **CONFIG)
    amend(folder / "tokenizer.json", **TOKENIZER)
    amend(folder / "tokenizer_config.json", eos_token="<|im_end|>", chat_template=CHATML)
    tensors = weights()
    files = {
        name: f"model-{index % 2}.safetensors" if sharded else "model.safetensors"
        for index, name in enumerate(tensors)
    }
    for file in set(files.values()):
        _write_tensors(folder / file, {n: t for n, t in tensors.items() if files[n] == file}, dtype)
    if sharded:
        amend(folder / "model.safetensors.index.json", weight_map=files)
    return folder


def amend(path: Path, **changes: Any) -> None:
    current = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(current | changes))


def field(path: Path, key: str) -> Any:
    return gguf.GGUFReader(path).fields[key].contents()


def reference_logits(tokens: list[int], frequencies: np.ndarray, *, tied: bool) -> np.ndarray:
    w = {n.removeprefix(f"{LAYER}.").removesuffix(".weight"): t for n, t in weights().items()}
    x = w["model.embed_tokens"][tokens]
    x = x + _attention(_norm(x) * w["input_layernorm"], w, frequencies)
    h = _norm(x) * w["post_attention_layernorm"]
    gate = h @ w["mlp.gate_proj"].T
    x = x + (gate / (1 + np.exp(-gate)) * (h @ w["mlp.up_proj"].T)) @ w["mlp.down_proj"].T
    return (_norm(x) * w["model.norm"]) @ w["model.embed_tokens" if tied else "lm_head"].T


def _attention(h: np.ndarray, w: dict[str, np.ndarray], frequencies: np.ndarray) -> np.ndarray:
    def heads(name: str) -> np.ndarray:
        flat = h @ w[f"self_attn.{name}"].T + w.get(f"self_attn.{name}.bias", 0)
        split = flat.reshape(len(h), -1, HEAD).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), axis=0)

    def rotated(x: np.ndarray) -> np.ndarray:
        turn = np.exp(1j * np.outer(np.arange(len(h)), frequencies))
        return (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * turn

    scores = (rotated(heads("q_proj")) @ rotated(heads("k_proj")).conj().swapaxes(1, 2)).real
    shares = np.tril(np.exp(scores / np.sqrt(HEAD)))
    mixed = shares / shares.sum(-1, keepdims=True) @ heads("v_proj")
    return mixed.swapaxes(0, 1).reshape(len(h), -1) @ w["self_attn.o_proj"].T


def _norm(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def _write_tensors(path: Path, tensors: dict[str, np.ndarray], dtype: str) -> None:
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = gguf.quantize(tensor, gguf.GGMLQuantizationType[dtype]).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += raw
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
