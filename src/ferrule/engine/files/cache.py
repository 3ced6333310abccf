"""The user's cache folder: what each source resolved to, and the models converted for it."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def folder_version(folder: Path) -> str:
    """A name that changes whenever a file that conversion reads does."""
    inputs = (p for p in folder.iterdir() if p.suffix in {".json", ".jinja", ".safetensors"})
    return _digest(repr(sorted((p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in inputs)))


class Entry:
    """One source's place in the cache. Only its latest version is kept."""

    def __init__(self, name: str, origin: str, version: str) -> None:
        root = os.environ.get("FERRULE_CACHE_DIR") or platformdirs.user_cache_path("ferrule")
        base = Path(root).expanduser().absolute()
        key = f"{name}-{_digest(origin)}"
        self.name = name
        self.origin = origin
        # Whatever a killed process leaves here is removed by the next holder of the lock.
        self.scratch = base / "scratch" / key
        self._lock = base / "locks" / key
        self._folder = base / "models" / key / version

    def obtain(self, quantization: str | None, produce: Callable[[], list[Path]]) -> Path:
        """The first of the files that `produce` gave, calling it only if any of them is gone."""
        record = self._folder / f"{quantization or 'default'}.json"
        if found := _recorded(record):
            return found
        with self._exclusive():
            if found := _recorded(record):
                return found
            parts = produce()
            listing = json.dumps([os.path.relpath(part, self._folder) for part in parts])
            self._publish(record, lambda draft: draft.write_text(listing))
            return parts[0]

    def store(self, filename: str, write: Callable[[Path], object]) -> Path:
        """Has `write` make the file unless it is there. For use within `produce`."""
        target = self._folder / filename
        if not target.exists():
            self._publish(target, write)
        return target

    def _publish(self, target: Path, write: Callable[[Path], object]) -> None:
        draft = self.scratch / target.name
        write(draft)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        self._folder.mkdir(parents=True, exist_ok=True)
        draft.replace(target)
        for outdated in set(self._folder.parent.glob("*/")) - {self._folder}:
            shutil.rmtree(outdated, ignore_errors=True)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        # Imported here because it brings in asyncio, which a cache hit should not wait for.
        from filelock import FileLock, Timeout

        self._lock.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._lock)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process to prepare {self.origin}", file=sys.stderr)
            held = lock.acquire()
        with held:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(parents=True)
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)


def _recorded(record: Path) -> Path | None:
    try:
        names = json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    # Links are not followed: llama.cpp finds the other parts of a split model by the first's name.
    parts = [Path(os.path.normpath(record.parent / name)) for name in names]
    return parts[0] if all(part.is_file() for part in parts) else None


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
