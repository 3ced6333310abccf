"""The JavaScript SDKs and three agent frameworks against `ferrule serve` with a real model.

python -m tests.clients.libraries [--model SOURCE] [--folder FOLDER_TO_INSTALL_INTO]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.clients.isolated import isolate, npm_install, run_client
from tests.support.command import FERRULE, MEDIUM, serving

HERE = Path(__file__).parent
NODE_PACKAGES = ["openai", "@anthropic-ai/sdk", "zod"]
PYTHON_PACKAGES = [
    "openai-agents",
    "pydantic-ai-slim[openai,anthropic]",
    "langchain",
    "langchain-openai",
    "langchain-anthropic",
]


def install(folder):
    """Returns the commands that run the clients."""
    npm_install(folder, *NODE_PACKAGES)
    python, done = folder / "py/bin/python", folder / "py/installed"
    if not done.exists():
        subprocess.run(["uv", "venv", "--allow-existing", folder / "py"], check=True)
        subprocess.run(["uv", "pip", "install", "--python", python, *PYTHON_PACKAGES], check=True)
        done.touch()
    # Node looks for packages beside the script.
    return [["node", shutil.copy(HERE / "sdks.mjs", folder)], [python, HERE / "frameworks.py"]]


def pull(source, folder):
    """The model's file, which is noted so that the isolated run need not ask the hub."""
    note = folder / f"{source.replace('/', '--')}.path"
    if not (note.exists() and Path(note.read_text()).exists()):
        note.write_text(subprocess.check_output([*FERRULE, "pull", source], text=True).strip())
    return note.read_text()


def environment(customer):
    url, key = customer.served.url, customer.key
    return {
        "FERRULE_URL": url,
        "FERRULE_KEY": key,
        "FERRULE_MODEL": "local",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": key,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MEDIUM)
    parser.add_argument("--folder", type=Path, default=f"{tempfile.gettempdir()}/ferrule-clients")
    options = parser.parse_args()
    commands = install(options.folder.resolve())
    model = pull(options.model, options.folder)
    isolate()
    failed = False
    with (
        tempfile.TemporaryDirectory() as data,
        serving(Path(data), "--model", model, "--alias", "local") as served,
    ):
        for command in commands:
            done = run_client(command, options.folder, 1800, **environment(served.customer()))
            print(done.stdout, done.stderr, sep="", end="", flush=True)
            failed |= done.returncode != 0
        if failed:
            print(f"The end of the server's log:\n{served.log[-3000:]}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
