"""Claude Code completes a task with two tools against Ferrule and a scripted model.

python -m tests.clients.claude_code [FOLDER_TO_INSTALL_INTO]
"""

import json
import sys
import tempfile
from pathlib import Path

from ferrule.core.events import Reasoning
from tests.clients.isolated import isolate, npm_install, run_client
from tests.support.scripted import ScriptedBackend, call
from tests.support.threads import app_in_thread

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}


def claude(modules, work, customer):
    command = [
        *("node", modules / "@anthropic-ai/claude-code/cli-wrapper.cjs"),
        *("--print", "Copy the word in word.txt to copy.txt."),
        *("--output-format", "json", "--allowedTools", "Read,Write"),
    ]
    where = {"ANTHROPIC_BASE_URL": customer.served.url, "ANTHROPIC_AUTH_TOKEN": customer.key}
    done = run_client(command, work, 120, **QUIET, **where)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def scripted_model(work):
    read = {"file_path": str(work / "word.txt")}
    write = {"file_path": str(work / "copy.txt"), "content": "hedgehog"}
    backend = ScriptedBackend()
    backend.context = 200_000
    backend.will(
        [Reasoning("First the word."), "Reading it.", *call("Read", json.dumps(read))],
        call("Write", json.dumps(write)),
        ["Copied", "."],
    )
    return backend


def check(outcome, requests, charges, work):
    assert outcome["result"] == "Copied.", outcome
    assert (work / "copy.txt").read_text() == "hedgehog"
    first, last = requests[0].messages, requests[-1].messages
    assert any(message.role == "tool" and "hedgehog" in message.text for message in last)
    assert any(message.reasoning == "First the word." for message in last)
    assert last[: len(first)] == first, "the prompt's start changed, so no cache can keep it"
    assert not any("x-anthropic-billing-header" in message.text for message in last)
    assert outcome["usage"]["input_tokens"] == sum(charge["input_tokens"] for charge in charges)


def main():
    folder = sys.argv[1] if sys.argv[1:] else Path(tempfile.gettempdir()) / "ferrule-claude-code"
    modules = npm_install(Path(folder).resolve(), "@anthropic-ai/claude-code")
    isolate()
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as project:
        work = Path(project)
        (work / "word.txt").write_text("hedgehog")
        backend, models = scripted_model(work), {"model": {"aliases": ["claude-*"]}}
        with app_in_thread(Path(data), {"model": backend}, models=models) as served:
            customer = served.customer()
            outcome = claude(modules, work, customer)
            check(outcome, [job.request for job in backend.jobs], customer.charges(), work)
    print(f"Claude Code completed the task in {len(backend.jobs)} requests")


if __name__ == "__main__":
    main()
