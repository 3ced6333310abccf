"""The manual's requests and the examples, run as written but for the port and the model's size."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest

from ferrule.config import DEFAULT_SOURCE, Config
from tests.support.command import MEDIUM
from tests.support.samples import pdf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return {
        f"{page.name} {number}": code
        for page in pages
        for number, code in enumerate(
            re.findall(f"(?ms)^```{language}\n(.*?)^```", page.read_text())
        )
    }


PYTHON = blocks("python") | {file.name: file.read_text() for file in ROOT.glob("examples/*.py")}
CURL = {name: code for name, code in blocks("sh").items() if code.startswith("curl")}
TOML = blocks("toml", [page for page in PAGES if page.name != "codex.md"])


@pytest.fixture
def run(real_server, tmp_path):
    (tmp_path / "invoice.pdf").write_bytes(pdf("Invoice\nVendor: Northwind\nTotal: 412.5"))
    environment = os.environ | {"FERRULE_KEY": real_server.customer(admin=True).key}

    def run(program, code):
        code = code.replace("http://127.0.0.1:8000", real_server.url)
        command = [program, "-c", code.replace(DEFAULT_SOURCE, MEDIUM)]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    return run


@pytest.mark.parametrize("name", sorted(PYTHON))
def test_a_python_example_prints_an_answer(run, name):
    assert run(sys.executable, PYTHON[name]).strip()


@pytest.mark.parametrize("name", CURL)
def test_a_curl_example_is_answered(run, name):
    assert '"total_tokens"' in run("sh", CURL[name])


@pytest.mark.parametrize("name", TOML)
def test_a_config_example_is_valid(name):
    assert isinstance(msgspec.convert(tomllib.loads(TOML[name]), Config), Config)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_openapi_document_describes_a_request(client):
    document = client.http.get("/openapi.json").json()
    content = document["paths"]["/v1/messages"]["post"]["requestBody"]["content"]
    schema = content["application/json"]["schema"] | {"components": document["components"]}
    judge = jsonschema.Draft202012Validator(schema)
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    assert judge.is_valid(body)
    assert not judge.is_valid(body | {"max_tokens": "100"})
