"""The real `ferrule` command, in processes of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from tests.support.served import Served, eventually

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
FERRULE = [sys.executable, "-m", "ferrule"]


def ferrule(*args, **options):
    return subprocess.run([*FERRULE, *map(str, args)], capture_output=True, text=True, **options)


class Command(Served):
    @property
    def environment(self):
        shared = self.database if isinstance(self.database, str) else ""
        return os.environ | {"FERRULE_DATABASE_URL": shared}

    def run(self, *args):
        return ferrule(*args, "--data-dir", self._folder, env=self.environment)

    @property
    def _folder(self):
        return self.data_dir if isinstance(self.database, str) else self.database

    def kill(self):
        for process in [*self.children(), self.process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def start(self, *args):
        where = ["--port", self.port, "--data-dir", self._folder]
        with (self.data_dir / "log").open("a") as log:
            command = [*FERRULE, "serve", *map(str, [*where, *args])]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)
        eventually(lambda: self.process.poll() is not None or self.answers(), 500)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return (self.data_dir / "log").read_text()

    def children(self, marker=""):
        family = psutil.Process(self.process.pid).children(recursive=True)
        alive = (child for child in family if child.status() != psutil.STATUS_ZOMBIE)
        return [child for child in alive if marker in " ".join(child.cmdline())]

    def stop(self):
        self.process.terminate()
        self.process.wait(70)


@contextmanager
def serving(folder, *args, config=None, database=None):
    served = Command(folder, database)
    if config:
        (folder / "ferrule.toml").write_text(config)
        args = (*args, "--config", folder / "ferrule.toml")
    served.start(*args)
    try:
        yield served
    finally:
        served.stop()
