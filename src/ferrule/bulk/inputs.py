"""What is to be extracted from: whole files, and the lines of JSON Lines files."""

import base64
import hashlib
import json
import mimetypes
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.core.errors import SetupError

_LINES = (".jsonl", ".ndjson")


class Item(NamedTuple):
    id: str
    content: str | Path
    """A text, or a file that the server is to read."""

    def parts(self) -> list[dict[str, Any]] | str:
        if isinstance(self.content, str):
            return self.content
        kind = mimetypes.guess_type(self.content)[0] or ""
        url = f"data:{kind};base64,{base64.b64encode(self.content.read_bytes()).decode()}"
        return [{"type": "file", "file": {"filename": self.content.name, "file_data": url}}]


class Inputs:
    """Can be gone through more than once, and holds one line at a time."""

    def __init__(self, paths: list[Path], field: str | None, ours: list[Path]) -> None:
        """`ours` are the command's own files, the first of them its output."""
        self._field, self._base = field, ours[0].resolve().parent
        found = dict.fromkeys(file.resolve() for path in paths for file in _files(path))
        left_out = {path.resolve() for path in ours}
        self._files = [file for file in found if file not in left_out]

    def __iter__(self) -> Iterator[Item]:
        for file in self._files:
            # Seen from the output, so that neither the working folder nor the spelling matters.
            name = os.fsencode(os.path.relpath(file, self._base)).decode(errors="backslashreplace")
            yield from (
                self._lines(file, name) if file.suffix.lower() in _LINES else [Item(name, file)]
            )

    def ids(self) -> set[str]:
        found: set[str] = set()
        for item in self:
            if item.id in found:
                raise SetupError(f"Two inputs have the id {item.id}. Each needs its own.")
            found.add(item.id)
        return found

    def _lines(self, file: Path, name: str) -> Iterator[Item]:
        seen: Counter[str] = Counter()
        with file.open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                try:
                    if text := line.decode("utf-8-sig").strip():
                        given, content = self._read(text)
                        digest = hashlib.sha256(content.encode()).hexdigest()[:12]
                        seen[digest] += 1
                        again = f"-{seen[digest]}" if seen[digest] > 1 else ""
                        yield Item(given or f"{name}#{digest}{again}", content)
                except (ValueError, RecursionError) as error:
                    raise SetupError(f"{file}, line {number}: {error}") from None

    def _read(self, line: str) -> tuple[str, str]:
        """The line's own id if it has one, and its text."""
        value = json.loads(line)
        fields = value if isinstance(value, dict) else {}
        given = "" if fields.get("id") is None else str(fields["id"])
        if self._field is None:
            plain = set(fields) - {"id"} == {"text"}
            text = fields["text"] if plain else value
            return given, text if isinstance(text, str) else line
        if not isinstance(text := fields.get(self._field), str):
            raise ValueError(f"it has no text under `{self._field}`")
        return given, text


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise SetupError(f"There is no file or folder at {path}")
    shown = (p for p in path.rglob("*") if not any(n[0] == "." for n in p.relative_to(path).parts))
    return sorted(filter(Path.is_file, shown))
