"""A PostgreSQL cluster of the tests' own."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.served import free_port

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def programs():
    """The folder of PostgreSQL's server programs, or None."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(program).resolve().parent for program in found if program), None)


class Cluster:
    def __init__(self, folder):
        self._folder, self._port, self._numbers = folder, free_port(), itertools.count()
        if _USER:
            shutil.chown(folder, _USER)
        self._run("initdb", "-D", "data", "-U", "ferrule", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """Without a checkpoint, as in a crash."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def database(self):
        """The URL of a new, empty one."""
        name = f"db{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "ferrule", name)
        return f"postgresql://ferrule@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *args):
        command = [programs() / program, *args]
        done = subprocess.run(command, cwd=self._folder, user=_USER, env={}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@contextmanager
def cluster():
    with tempfile.TemporaryDirectory() as folder:
        running = Cluster(folder)
        running.start()
        try:
            yield running
        finally:
            running.stop()
