import pytest

from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch


def test_local_gguf_is_used_where_it_lies(tmp_path):
    path = tmp_path / "model:v2.gguf"
    path.write_bytes(b"GGUF")
    assert fetch(str(path)) == path


def test_any_part_of_a_split_model_gives_the_first(tmp_path):
    parts = [tmp_path / f"model-0000{part}-of-00002.gguf" for part in (1, 2)]
    parts[1].write_bytes(b"GGUF")
    with pytest.raises(SetupError, match=f"{parts[0].name} is missing"):
        fetch(str(parts[1]))
    parts[0].write_bytes(b"GGUF")
    assert fetch(str(parts[1])) == parts[0]


def test_other_file_is_refused(folder):
    with pytest.raises(SetupError, match="not a GGUF"):
        fetch(str(folder / "model.safetensors"))


def test_gguf_file_takes_no_quantization(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(SetupError, match="Leave out :Q8_0"):
        fetch(f"{tmp_path}/model.gguf:Q8_0")


@pytest.mark.parametrize("source", ["", "absent", "./absent", "models/absent.gguf", "/no/such:F16"])
def test_missing_path_says_what_a_source_can_be(source):
    with pytest.raises(SetupError, match=r"Name a \.gguf file"):
        fetch(source)
