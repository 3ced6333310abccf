"""Starting Ferrule and llama-server on loopback, for the benchmarks that compare them."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import httpx2

FERRULE = [sys.executable, "-m", "ferrule"]


@contextmanager
def _serving(command, home, key=""):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = subprocess.Popen(
        [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
        env={"HOME": home},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    headers = {"authorization": f"Bearer {key or 'none'}"}
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=900)
    try:
        while not _healthy(client):
            if process.poll() is not None:
                raise SystemExit(f"{command[0]} exited with status {process.returncode}")
            time.sleep(0.1)
        yield client
    finally:
        process.terminate()
        process.wait()


def _healthy(client):
    try:
        return client.get("/health").status_code == 200
    except httpx2.TransportError:
        return False


@contextmanager
def ferrule(gguf, threads):
    with tempfile.TemporaryDirectory() as home:
        with open(config := f"{home}/ferrule.toml", "w") as file:  # noqa: PTH123
            file.write(f'[models.m]\nsource = "{gguf}"\nthreads = {threads}\n')
        where = ["--data-dir", home, "--config", config]
        subprocess.check_output([*FERRULE, "accounts", "create", "a", "--tokens", "9" * 12, *where])
        key = subprocess.check_output([*FERRULE, "keys", "create", "a", *where], text=True)
        with _serving([*FERRULE, "serve", *where], home, key.strip()) as client:
            yield client


@contextmanager
def llama_server(program, gguf, threads, slots=1):
    options = ["--offline", "--no-webui", "-t", threads, "-np", slots, "-c", 8192 * slots]
    with (
        tempfile.TemporaryDirectory() as home,
        _serving([program, "-m", gguf, *options], home) as client,
    ):
        yield client
