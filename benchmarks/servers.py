"""Starting Ferrule and its peers on loopback, with empty environments."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

FERRULE = [sys.executable, "-m", "ferrule"]


@contextmanager
def serving(command, home, key="none", health="/health", **environment):
    """A client of the server, which also has its `process`, its `key` and its `home`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with Path(home, "log").open("a") as log:
        command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(
            command, env={"HOME": home} | environment, stdout=log, stderr=log
        )
    headers = {"authorization": f"Bearer {key}"}
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=3000)
    client.process, client.key, client.home = process, key, Path(home)
    try:
        while not _healthy(client, health):
            if process.poll() is not None:
                raise SystemExit(Path(home, "log").read_text()[-2000:])
            time.sleep(0.1)
        yield client
    finally:
        process.terminate()
        process.wait()


def _healthy(client, path):
    try:
        return client.get(path).status_code == 200
    except httpx2.TransportError:
        return False


def new_key(home, name, **environment):
    """The key of a new, metered account."""
    for command in (["accounts", "create", name, "--tokens", "9" * 14], ["keys", "create", name]):
        command = [*FERRULE, *command, "--data-dir", home]
        output = subprocess.check_output(command, env={"HOME": str(home)} | environment, text=True)
    return output.strip()


@contextmanager
def ferrule_with(catalogue, **environment):
    with tempfile.TemporaryDirectory() as home:
        (config := Path(home, "ferrule.toml")).write_text(catalogue)
        command = [*FERRULE, "serve", "--data-dir", home, "--config", config]
        with serving(command, home, new_key(home, "a", **environment), **environment) as client:
            yield client


def ferrule(gguf, threads):
    return ferrule_with(f'[models.m]\nsource = "{gguf}"\nthreads = {threads}\n')


@contextmanager
def llama_server(program, gguf, threads, slots=1, context=8192, more=()):
    options = ["--offline", "--no-webui", "-t", threads, "-np", slots, "-c", context * slots, *more]
    with (
        tempfile.TemporaryDirectory() as home,
        serving([program, "-m", gguf, *options], home) as client,
    ):
        yield client
