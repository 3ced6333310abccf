import signal
import subprocess
import sys

import pytest

from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch
from tests.engine.files.checkpoints import amend, field

FETCH = "import sys; from ferrule.engine.files import fetch; print(fetch(sys.argv[1]))"


def start(source, script=FETCH):
    command = [sys.executable, "-c", script, str(source)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def contents(cache):
    files = (path for path in cache.rglob("*") if path.is_file())
    return sorted(path.name for path in files if path.parent.name != "locks")


def test_cached_model_needs_no_heavy_import(folder):
    path = fetch(str(folder))
    heavy = "{'huggingface_hub', 'gguf', 'llama_cpp', 'numpy'}"
    out, _ = start(folder, f"{FETCH}; print({heavy} & set(sys.modules))").communicate()
    assert out.splitlines() == [str(path), "set()"]


def test_default_and_its_named_quantization_share_one_conversion(folder):
    first = fetch(str(folder)).stat()
    assert fetch(f"{folder}:Q8_0").stat().st_mtime_ns == first.st_mtime_ns


def test_changed_folder_replaces_its_old_conversion(folder):
    old = fetch(str(folder))
    amend(folder / "config.json", max_position_embeddings=512)
    assert field(fetch(str(folder)), "llama.context_length") == 512
    assert not old.exists()


def test_deleted_conversion_is_made_again(folder):
    fetch(str(folder)).unlink()
    assert fetch(str(folder)).is_file()


def test_two_processes_convert_once(folder):
    results = [process.communicate() for process in [start(folder), start(folder)]]
    assert [out.strip() for out, _ in results] == [str(fetch(str(folder)))] * 2
    assert sum("Converting" in err for _, err in results) == 1


def test_failed_conversion_leaves_nothing(folder, cache, monkeypatch):
    monkeypatch.setattr("llama_cpp.llama_model_quantize", lambda *arguments: 1)
    with pytest.raises(SetupError, match="could not write"):
        fetch(str(folder))
    assert contents(cache) == []


def test_killed_conversion_is_cleared_by_the_next(folder, cache):
    die = (
        "import llama_cpp, os; llama_cpp.llama_model_quantize = lambda *_: os.kill(os.getpid(), 9)"
    )
    process = start(folder, f"{die}; {FETCH}")
    process.communicate()
    assert (process.returncode, contents(cache)) == (-signal.SIGKILL, ["original"])
    assert [fetch(str(folder)).name] == [name for name in contents(cache) if name != "default.json"]


def test_unusable_cache_folder_names_the_setting(folder, cache):
    cache.write_text("a file where the folder should be")
    with pytest.raises(SetupError, match="FERRULE_CACHE_DIR"):
        fetch(str(folder))
