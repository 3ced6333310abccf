"""Each dialect's SDK through Ferrule to a real llama-server and a real Ollama.

uv run python -m tests.clients.upstreams --llama-server PROGRAM --ollama PROGRAM
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2

from ferrule.engine.files import fetch
from tests.clients.isolated import isolate
from tests.support.command import MEDIUM
from tests.support.served import eventually, free_port

# SmolLM2's own template has no place for tools, and both servers need one.
_JINJA = """{%- if tools %}<|im_start|>system
You can call these tools:
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>
To call one, reply <tool_call>
{"name": NAME, "arguments": ARGUMENTS}
</tool_call>. When you have its result, reply in plain words.<|im_end|>
{% endif %}{% for message in messages %}{% if message.role == "tool" %}<|im_start|>user
{{ message.content }} No more tools are needed. Answer my question in one sentence.<|im_end|>
{% else %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endif %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
_GO = """{{ if .Tools }}<|im_start|>system
You can call these tools:
<tools>{{ range .Tools }}{{ . }}{{ end }}</tools>
When you have a tool's result, reply in plain words.<|im_end|>
{{ end }}{{ range $i, $m := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}\
{{ if eq .Role "tool" }}<|im_start|>user
{{ .Content }} No more tools are needed. Answer my question in one sentence.\
{{ else }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}{{ end }}{{ if not (and $last (eq .Role "assistant")) }}<|im_end|>
{{ if $last }}<|im_start|>assistant
{{ end }}{{ end }}{{ end }}"""


@contextmanager
def _running(command, home, port, **environment):
    environment |= {"HOME": home, "PATH": os.defpath}
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(list(map(str, command)), env=environment, **quiet) as process:
        try:
            eventually(lambda: _answers(port), 120)
            yield environment
        finally:
            process.terminate()


def _answers(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/v1/models").is_success
    except httpx2.TransportError:
        return False


def llama_server(program, gguf, home, port):
    (template := Path(home, "template.jinja")).write_text(_JINJA)
    options = ["--port", port, "--offline", "--jinja", "--chat-template-file", template]
    return _running([program, "-m", gguf, *options], home, port)


@contextmanager
def ollama(program, gguf, home, port):
    where = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with _running([program, "serve"], home, port, **where) as environment:
        lines = f'FROM {gguf}\nPARAMETER num_ctx 2048\nPARAMETER num_thread 2\nTEMPLATE """{_GO}"""'
        (file := Path(home, "Modelfile")).write_text(lines)
        command = [program, "create", "smol", "-f", file]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server")
    parser.add_argument("--ollama")
    args = parser.parse_args()
    gguf, failed = fetch(MEDIUM), False
    isolate()
    for start, program in [(llama_server, args.llama_server), (ollama, args.ollama)]:
        if program:
            with (
                tempfile.TemporaryDirectory() as home,
                start(program, gguf, home, port := free_port()),
            ):
                # Ollama cannot count a prompt beforehand.
                chosen = "not then_billed" if start is ollama else ""
                tests = ["tests/engine/test_real_dialects.py", "-q", "-k", chosen]
                upstream = {"FERRULE_TEST_UPSTREAM": f"http://127.0.0.1:{port}"}
                command = [sys.executable, "-m", "pytest", *tests]
                failed |= bool(subprocess.run(command, env=os.environ | upstream).returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main()
