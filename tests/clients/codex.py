"""Codex CLI completes a task with tools against Ferrule and a scripted model.

python -m tests.clients.codex [FOLDER_TO_INSTALL_INTO]
"""

import json
import sys
import tempfile
from pathlib import Path

from ferrule.core.events import Reasoning
from tests.clients.isolated import isolate, npm_install, run_client
from tests.support.scripted import ScriptedBackend, call
from tests.support.threads import app_in_thread

SETTINGS = """
model = "{model}"
model_provider = "ferrule"
model_context_window = 32768
model_auto_compact_token_limit = 26000
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[model_providers.ferrule]
name = "Ferrule"
base_url = "{url}/v1"
env_key = "FERRULE_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
PATCH = "*** Begin Patch\n*** Add File: copy.txt\n+hedgehog\n*** End Patch\n"

# Codex picks its tools by the model's name: namespaces for one it does not know, and a custom
# tool for one of OpenAI's.
COPYING = {
    "coder": [*call("goals__get_goal"), *call("exec_command", '{"cmd": "cp word.txt copy.txt"}')],
    "gpt-5.5": call("apply_patch", json.dumps({"input": PATCH})),
}


def codex(modules, work, customer, model):
    command = [
        *("node", modules / "@openai/codex/bin/codex.js", "exec", "--json"),
        *("--skip-git-repo-check", "--sandbox", "workspace-write"),
        "Copy the word in word.txt to copy.txt.",
    ]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text(SETTINGS.format(model=model, url=customer.served.url))
        done = run_client(command, work, 120, CODEX_HOME=home, FERRULE_API_KEY=customer.key)
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def scripted_model(model):
    backend = ScriptedBackend()
    backend.context = 32_768
    read = call("exec_command", '{"cmd": "cat word.txt"}')
    backend.will([Reasoning("First the word."), "Reading it.", *read], COPYING[model], ["Copied."])
    return backend


def check(events, requests, charges, work):
    *_, answer, turn = events
    assert answer["item"]["text"] == "Copied.", events
    assert turn["usage"]["input_tokens"] == sum(charge["input_tokens"] for charge in charges)
    first, last = requests[0].messages, requests[-1].messages
    results = [message.text for message in last if message.role == "tool"]
    assert (work / "copy.txt").exists(), results
    assert (work / "copy.txt").read_text() == "hedgehog\n"
    assert "hedgehog" in results[0], results
    assert not any("unsupported" in result for result in results), results
    assert any(message.reasoning == "First the word." for message in last)
    assert last[: len(first)] == first, "the prompt's start changed, so no cache can keep it"


def complete_task(modules, model):
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as project:
        work, backend = Path(project), scripted_model(model)
        (work / "word.txt").write_text("hedgehog\n")
        with app_in_thread(Path(data), {model: backend}) as served:
            customer = served.customer()
            events = codex(modules, work, customer, model)
            check(events, [job.request for job in backend.jobs], customer.charges(), work)
    print(f"Codex completed the task as {model} in {len(backend.jobs)} requests")


def main():
    folder = sys.argv[1] if sys.argv[1:] else Path(tempfile.gettempdir()) / "ferrule-codex"
    modules = npm_install(Path(folder).resolve(), "@openai/codex")
    isolate()
    for model in COPYING:
        complete_task(modules, model)


if __name__ == "__main__":
    main()
