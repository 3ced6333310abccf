"""Tiny GGUF models with seeded random weights, one for each kind of memory in llama.cpp."""

from collections.abc import Callable, Sequence
from pathlib import Path

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

CHATML = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
WINDOW = 32

# A byte's token id is its value. "Ġ" is how byte-level vocabularies spell a space.
BYTES = [character for _, character in sorted(bytes_to_unicode().items())]
MERGES = ['" :', '": Ġ', '" ,', 'Ġ "', "Ġ Ġ", "1 2", '{ "', '" }', "h e", "Ġ t", "Ġt he", "i n"]
PIECES = BYTES + [merge.replace(" ", "") for merge in MERGES]

_WIDTH, _INNER, _HEADS, _KV_HEADS, _HEAD, _LAYERS = 64, 128, 2, 1, 32, 2


def tiny_model(
    path: Path,
    arch: str = "llama",
    *,
    template: str | None = CHATML,
    user_defined: Sequence[str] = (),
    context: int = 2048,
) -> Path:
    """Writes a "llama", "mamba" (recurrent), "lfm2" (hybrid) or "gemma3" (sliding window)."""
    model = _Model(path, arch)
    size = _add_vocabulary(model.writer, template, user_defined)
    model.writer.add_context_length(context)
    model.writer.add_embedding_length(_WIDTH)
    model.writer.add_feed_forward_length(_INNER)
    model.writer.add_block_count(_LAYERS)
    model.writer.add_layer_norm_rms_eps(1e-5)
    # Faint embeddings let the layers, and so the context, decide; a loud output spreads the logits.
    model.random("token_embd.weight", size, _WIDTH, gain=1 / 8 if arch == "gemma3" else 1)
    model.random("output.weight", size, _WIDTH, gain=8)
    model.constant("token_embd_norm.weight" if arch == "lfm2" else "output_norm.weight", _WIDTH)
    _ARCHITECTURES[arch](model)
    model.save()
    return path


class _Model:
    def __init__(self, path: Path, arch: str) -> None:
        self.writer = gguf.GGUFWriter(path, arch)
        self._random = np.random.default_rng(0)

    def random(self, name: str, rows: int, columns: int, gain: float = 1) -> None:
        data = self._random.normal(0, gain / np.sqrt(columns), (rows, columns))
        self.writer.add_tensor(name, data.astype(np.float32))

    def constant(self, name: str, *shape: int, value: float = 1) -> None:
        self.writer.add_tensor(name, np.full(shape, value, np.float32))

    def save(self) -> None:
        self.writer.write_header_to_file()
        self.writer.write_kv_data_to_file()
        self.writer.write_tensors_to_file()
        self.writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, template: str | None, extra: Sequence[str]) -> int:
    tokens = [*PIECES, *CONTROL, *extra]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges(MERGES)
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * len(PIECES)
        + [gguf.TokenType.CONTROL] * len(CONTROL)
        + [gguf.TokenType.USER_DEFINED] * len(extra)
    )
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    if template is not None:
        writer.add_chat_template(template)
    return len(tokens)


def _attention(model: _Model, block: str, *, normed: bool = False) -> None:
    model.constant(f"{block}.attn_norm.weight", _WIDTH)
    # Sharp attention picks out single earlier tokens instead of averaging them away.
    model.random(f"{block}.attn_q.weight", _HEADS * _HEAD, _WIDTH, gain=2)
    model.random(f"{block}.attn_k.weight", _KV_HEADS * _HEAD, _WIDTH)
    model.random(f"{block}.attn_v.weight", _KV_HEADS * _HEAD, _WIDTH)
    model.random(f"{block}.attn_output.weight", _WIDTH, _HEADS * _HEAD, gain=4 if normed else 1)
    if normed:
        model.constant(f"{block}.attn_q_norm.weight", _HEAD, value=2)
        model.constant(f"{block}.attn_k_norm.weight", _HEAD)


def _feed_forward(model: _Model, block: str) -> None:
    model.constant(f"{block}.ffn_norm.weight", _WIDTH)
    model.random(f"{block}.ffn_gate.weight", _INNER, _WIDTH)
    model.random(f"{block}.ffn_up.weight", _INNER, _WIDTH)
    model.random(f"{block}.ffn_down.weight", _WIDTH, _INNER)


def _llama(model: _Model, *, normed: bool = False) -> None:
    model.writer.add_head_count(_HEADS)
    model.writer.add_head_count_kv(_KV_HEADS)
    for index in range(_LAYERS):
        _attention(model, f"blk.{index}", normed=normed)
        _feed_forward(model, f"blk.{index}")


def _gemma3(model: _Model) -> None:
    _llama(model, normed=True)
    model.writer.add_sliding_window(WINDOW)
    # The first layer slides and the second sees everything.
    model.writer.add_sliding_window_pattern(2)
    for index in range(_LAYERS):
        model.constant(f"blk.{index}.post_attention_norm.weight", _WIDTH)
        model.constant(f"blk.{index}.post_ffw_norm.weight", _WIDTH)


def _lfm2(model: _Model) -> None:
    taps = 3
    model.writer.add_head_count(_HEADS)
    model.writer.add_head_count_kv([0, _KV_HEADS])
    model.writer.add_shortconv_l_cache(taps)
    model.constant("blk.0.attn_norm.weight", _WIDTH)
    model.random("blk.0.shortconv.conv.weight", _WIDTH, taps)
    model.random("blk.0.shortconv.in_proj.weight", 3 * _WIDTH, _WIDTH)
    model.random("blk.0.shortconv.out_proj.weight", _WIDTH, _WIDTH)
    _attention(model, "blk.1", normed=True)
    for index in range(_LAYERS):
        _feed_forward(model, f"blk.{index}")


def _mamba(model: _Model) -> None:
    taps, state, rank = 4, 16, 8
    model.writer.add_head_count(0)
    model.writer.add_ssm_conv_kernel(taps)
    model.writer.add_ssm_inner_size(_INNER)
    model.writer.add_ssm_state_size(state)
    model.writer.add_ssm_time_step_rank(rank)
    for block in (f"blk.{index}" for index in range(_LAYERS)):
        model.constant(f"{block}.attn_norm.weight", _WIDTH)
        model.random(f"{block}.ssm_in.weight", 2 * _INNER, _WIDTH)
        model.random(f"{block}.ssm_conv1d.weight", _INNER, taps)
        model.constant(f"{block}.ssm_conv1d.bias", _INNER, value=0)
        model.random(f"{block}.ssm_x.weight", rank + 2 * state, _INNER)
        model.random(f"{block}.ssm_dt.weight", _INNER, rank)
        model.constant(f"{block}.ssm_dt.bias", _INNER, value=0)
        # A slow decay, so that the state still holds the start of a prompt at its end.
        model.constant(f"{block}.ssm_a", _INNER, state, value=-0.01)
        model.constant(f"{block}.ssm_d", _INNER)
        model.random(f"{block}.ssm_out.weight", _WIDTH, _INNER)


_ARCHITECTURES: dict[str, Callable[[_Model], None]] = {
    "llama": _llama,
    "mamba": _mamba,
    "lfm2": _lfm2,
    "gemma3": _gemma3,
}
