import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from gguf import LlamaFileType
from llama_cpp import Llama

from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch
from ferrule.engine.files.quantization import BYTES_PER_WEIGHT, default_quantization
from tests.engine.files.checkpoints import HEAD, amend, field, reference_logits, write_checkpoint

TOKENS = list(range(40, 100))
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}


def frequencies(base=10000.0):
    return 1 / base ** (np.arange(0, HEAD, 2) / HEAD)


def llama3_frequencies():
    plain = frequencies()
    kept = np.clip((64 / (2 * np.pi / plain) - 1) / (4 - 1), 0, 1)
    return kept * plain + (1 - kept) * plain / 8


def logits(path):
    model = Llama(str(path), n_ctx=64, logits_all=True, n_threads_batch=1, verbose=False)
    model.eval(TOKENS)
    return model.scores[: len(TOKENS)]


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
@pytest.mark.parametrize("sharded", [False, True])
def test_converted_model_computes_the_checkpoints_logits(tmp_path, dtype, sharded):
    folder = write_checkpoint(tmp_path / "model", dtype=dtype, sharded=sharded)
    expected = reference_logits(TOKENS, frequencies(), tied=False)
    np.testing.assert_allclose(logits(fetch(f"{folder}:F16")), expected, atol=0.02)


@pytest.mark.parametrize(
    ("config", "rotation"),
    [
        ({"tie_word_embeddings": True}, frequencies()),
        ({"rope_theta": 500}, frequencies(500)),
        ({"rope_parameters": {"rope_type": "default", "rope_theta": 500}}, frequencies(500)),
        ({"rope_scaling": {"type": "linear", "factor": 4}}, frequencies() / 4),
        ({"rope_scaling": LLAMA3}, llama3_frequencies()),
    ],
)
def test_config_options_carry_into_the_logits(folder, config, rotation):
    amend(folder / "config.json", **config)
    expected = reference_logits(TOKENS, rotation, tied="tie_word_embeddings" in config)
    np.testing.assert_allclose(logits(fetch(f"{folder}:F16")), expected, atol=0.02)


@pytest.mark.parametrize("quantization", BYTES_PER_WEIGHT)
def test_every_offered_quantization_is_written(folder, quantization):
    path = fetch(f"{folder}:{quantization.lower()}")
    assert field(path, "general.file_type") == LlamaFileType[f"MOSTLY_{quantization}"]


def test_default_quantization_is_finer_for_small_models(folder):
    assert field(fetch(str(folder)), "general.file_type") == LlamaFileType.MOSTLY_Q8_0
    assert default_quantization(1_700_000_000) == "Q4_K_M"


def test_unknown_quantization_lists_the_known(folder):
    with pytest.raises(SetupError, match=r"Q9.*Q4_K_M"):
        fetch(f"{folder}:Q9")


def test_sampling_defaults_come_from_the_generation_config(folder):
    amend(folder / "generation_config.json", temperature=0.5, top_p=0.75, top_k=20)
    path = fetch(str(folder))
    found = [field(path, f"general.sampling.{key}") for key in ("temp", "top_p", "top_k")]
    assert found == [0.5, 0.75, 20]


def test_progress_goes_to_stderr_without_llama_cpps_log(folder, capfd):
    fetch(str(folder))
    out, err = capfd.readouterr()
    assert out == ""
    assert [line.split()[0] for line in err.splitlines()] == ["Converting", "Quantizing"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architectures": ["Qwen2ForCausalLM"]}, "Qwen2ForCausalLM"),
        ({"quantization_config": {"quant_method": "awq"}}, "already quantized with awq"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "yarn"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"num_hidden_layers": 2}, "model.layers.1"),
        ({"intermediate_size": 32}, "gate_proj"),
    ],
)
def test_unconvertible_model_is_refused_with_the_cause(folder, config, cause):
    amend(folder / "config.json", **config)
    with pytest.raises(SetupError, match=f"{cause}.*Use a GGUF"):
        fetch(str(folder))


def test_pytorch_weights_are_refused(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(SetupError, match="PyTorch"):
        fetch(str(folder))


@pytest.mark.parametrize("size", [0, 100, 50_000])
def test_truncated_weights_are_refused(folder, size):
    os.truncate(folder / "model.safetensors", size)
    with pytest.raises(SetupError, match="cut short"):
        fetch(str(folder))


def test_full_disk_is_reported_before_converting(folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(SetupError, match="Free some space"):
        fetch(str(folder))
