"""The output file, which is also the record of what is done, and the failures beside it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Raw, Struct

from ferrule.core.errors import SetupError

_OPENING = b'{"id":'


class _Line(Struct):
    id: str
    record: Raw


def failures_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.failures.jsonl")


class Results:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._file = file
        self.done = set(_finished(path, file))
        self.failed = 0
        self.failures = failures_path(path)
        self.failures.unlink(missing_ok=True)

    def add(self, id: str, text: str) -> None:
        record = Raw(msgspec.json.format(text, indent=-1))
        self._file.write(msgspec.json.encode(_Line(id, record)) + b"\n")
        self._file.flush()
        self.done.add(id)

    def fail(self, id: str, reason: str) -> None:
        self.failed += 1
        with self.failures.open("ab") as file:
            file.write(msgspec.json.encode({"id": id, "error": reason}) + b"\n")


@contextmanager
def open_results(path: Path) -> Iterator[Results]:
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another run is writing to {path}") from None
        try:
            yield Results(path, file)
        finally:
            os.fsync(file.fileno())


def _finished(path: Path, file: BinaryIO) -> Iterator[str]:
    """The ids in the file. A last line that a crash left half written is removed."""
    file.seek(0)
    size, line = 0, b"\n"
    for number, line in enumerate(file, start=1):
        try:
            if text := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield msgspec.json.decode(text, type=_Line).id
        except ValueError:
            if line.endswith(b"\n") or not _OPENING.startswith(line[: len(_OPENING)]):
                raise SetupError(
                    f"{path}, line {number}, is no record of this command. Name another --out."
                ) from None
            file.truncate(size)
            return
        size += len(line)
    if not line.endswith(b"\n"):
        file.write(b"\n")
