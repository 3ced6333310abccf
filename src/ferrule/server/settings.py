"""What the main process hands to each worker: a file, written anew on SIGHUP."""

import pickle
from pathlib import Path

from msgspec import Struct

from ferrule.config import Config
from ferrule.engine.protocol import ModelSpec


class Settings(Struct):
    config: Config
    database: Path | str
    engine_socket: str = ""
    specs: dict[str, ModelSpec] = {}

    def write(self, file: Path) -> None:
        file.with_suffix(".new").write_bytes(pickle.dumps(self))
        file.with_suffix(".new").replace(file)


def read_settings(file: Path) -> Settings:
    settings: Settings = pickle.loads(file.read_bytes())
    return settings
