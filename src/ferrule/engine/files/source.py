"""Works out what kind of source was named.

The hub client and the converter are imported only on a cache miss, to keep a warm start quick.
"""

import errno
import re
from pathlib import Path

from ferrule.core.errors import SetupError
from ferrule.engine.files.cache import Entry, folder_version
from ferrule.engine.files.variants import split_parts

_QUANTIZED = re.compile(r"(.+):([\w.-]+)")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)", re.ASCII)
_SOURCES = "Name a .gguf file, a safetensors folder or a hub repository as org/name[:QUANT]."


def fetch(source: str) -> Path:
    """The GGUF to load for `source`, downloaded and converted if this is its first use.

    Raises SetupError, whose message is meant for the person who named the source.
    """
    try:
        return _locate(*_parse(source))
    except OSError as error:
        advice = "Free some space." if error.errno == errno.ENOSPC else "Check that path."
        raise SetupError(
            f"Cannot prepare {source}: {error}. {advice} FERRULE_CACHE_DIR moves converted "
            "models, and HF_HOME moves downloads."
        ) from error


def fetch_tokenizer(source: str) -> Path:
    """The folder with the tokenizer of a local model or a hub repository."""
    if (path := Path(source).expanduser()).exists() or not _REPOSITORY.fullmatch(source):
        return path.parent if path.is_file() else path

    def produce() -> list[Path]:
        from ferrule.engine.files.hub import pull_tokenizer

        return pull_tokenizer(source)

    return Entry(source.partition("/")[2], source, "main").obtain("tokenizer", produce).parent


def _parse(source: str) -> tuple[str, str | None]:
    match = _QUANTIZED.fullmatch(source)
    if match is None or Path(source).exists():
        return source, None
    return match[1], match[2].upper()


def _locate(location: str, quantization: str | None) -> Path:
    if not location:
        raise SetupError(f"The model's source is empty. {_SOURCES}")
    path = Path(location).expanduser().absolute()
    if path.is_dir():
        return _from_folder(path.resolve(), quantization)
    if path.is_file():
        if quantization:
            raise SetupError(f"{path} is a file and is loaded as it is. Leave out :{quantization}.")
        return _from_file(path)
    if _REPOSITORY.fullmatch(location):
        return _from_hub(location, quantization)
    raise SetupError(f"There is no file or folder at {location}. {_SOURCES}")


def _from_file(path: Path) -> Path:
    parts = [path.with_name(name) for name in split_parts(path.name)]
    for part in parts:
        if not part.is_file():
            raise SetupError(f"{part} is missing. Keep every part of a split model in one folder.")
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise SetupError(f"{part} is not a GGUF file. {_SOURCES}")
    return parts[0]


def _from_folder(folder: Path, quantization: str | None) -> Path:
    entry = Entry(folder.name, str(folder), folder_version(folder))

    def produce() -> list[Path]:
        from ferrule.engine.files.conversion import convert

        return convert(folder, quantization, entry)

    return entry.obtain(quantization, produce)


def _from_hub(repository: str, quantization: str | None) -> Path:
    entry = Entry(repository.partition("/")[2], repository, "main")

    def produce() -> list[Path]:
        from ferrule.engine.files.hub import pull

        return pull(repository, quantization, entry)

    return _from_file(entry.obtain(quantization, produce))
