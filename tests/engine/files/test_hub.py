import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from ferrule.core.errors import SetupError
from ferrule.engine.files import fetch
from tests.engine.files.checkpoints import amend, field, write_checkpoint

COMMIT = "a" * 40
SPLIT = ["Q6_K/m-00001-of-00002.gguf", "Q6_K/m-00002-of-00002.gguf"]
GGUFS = [
    *SPLIT,
    "mmproj-F16.gguf",
    "Model-8B-BF16.gguf",
    "Model-8B-Instruct.f16.gguf",
    "Model-8B-Q4_K_M.gguf",
    "Model-8B-Instruct-Q4_K.gguf",
    "Model-8B-UD-Q4_K_XL.gguf",
    "Model-8B-IQ4_XS.gguf",
]


class Handler(BaseHTTPRequestHandler):
    """Enough of the hub's API to serve one repository, org/model."""

    def do_GET(self):
        hub = self.server
        hub.agents.append(self.headers["User-Agent"])
        path = self.path.partition("?")[0]
        name = path.removeprefix(f"/org/model/resolve/{COMMIT}/")
        if path == "/api/models/org/model":
            siblings = [{"rfilename": name} for name in hub.files]
            info = {"id": "org/model", "sha": COMMIT, "siblings": siblings}
            self.reply(200, json.dumps(info).encode())
        elif hub.gated:
            self.reply(403, error="GatedRepo")
        elif name in hub.files:
            hub.downloaded.add(name)
            self.reply(200, hub.files[name])
        else:
            self.reply(404, error="RepoNotFound")

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body=b"", error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {name: f"GGUF {name}".encode() for name in GGUFS}
        self.gated = False
        self.downloaded = set()
        self.agents = []

    def publish(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}


def point_at(port, monkeypatch):
    """HF_ENDPOINT is read at import, into one constant for the API and another for downloads."""
    endpoint = f"http://127.0.0.1:{port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        point_at(server.server_port, monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("", "Model-8B-Q4_K_M.gguf"),
        (":q4_k", "Model-8B-Instruct-Q4_K.gguf"),
        (":F16", "Model-8B-Instruct.f16.gguf"),
        (":bf16", "Model-8B-BF16.gguf"),
        (":Q4_K_XL", "Model-8B-UD-Q4_K_XL.gguf"),
        (":IQ4_XS", "Model-8B-IQ4_XS.gguf"),
    ],
)
def test_only_the_exact_quantization_is_downloaded(hub, suffix, expected):
    assert fetch(f"org/model{suffix}").name == expected
    assert hub.downloaded == {expected}


def test_split_model_arrives_whole_and_gives_its_first_part():
    first = fetch("org/model:Q6_K")
    assert first == fetch("org/model:Q6_K") == min(first.parent.iterdir())
    assert sorted(f"Q6_K/{part.name}" for part in first.parent.iterdir()) == SPLIT


def test_lone_model_needs_no_quantization_in_its_name(hub):
    hub.files = {"model.gguf": b"GGUF", "mmproj-model-Q4_K_M.gguf": b"GGUF"}
    assert fetch("org/model").name == "model.gguf"


def test_absent_quantization_lists_those_there():
    with pytest.raises(SetupError, match="BF16, F16, IQ4_XS, Q4_K, Q4_K_M, Q6_K, UD-Q4_K_XL"):
        fetch("org/model:Q2_K")


def test_cached_repository_makes_no_request(hub):
    path = fetch("org/model")
    hub.agents.clear()
    assert (fetch("org/model"), hub.agents) == (path, [])


def test_requests_carry_no_telemetry(hub):
    fetch("org/model")
    products = {part.split("/")[0] for agent in hub.agents for part in agent.split("; ")}
    assert products == {"unknown", "hf_hub", "python"}


def test_sharded_safetensors_are_converted_from_only_the_needed_files(hub, tmp_path):
    hub.publish(write_checkpoint(tmp_path / "sharded", sharded=True))
    needed = set(hub.files)
    hub.files |= {"pytorch_model.bin": b"0", "consolidated.safetensors": b"1"}
    assert field(fetch("org/model"), "general.architecture") == "llama"
    assert hub.downloaded == needed


def test_other_architecture_is_refused_before_its_weights_download(hub, folder):
    amend(folder / "config.json", architectures=["GemmaForCausalLM"])
    hub.publish(folder)
    with pytest.raises(SetupError, match=r"org/model.*GemmaForCausalLM"):
        fetch("org/model")
    assert hub.downloaded == {"config.json"}


def test_unknown_repository_is_named():
    with pytest.raises(SetupError, match="org/other is neither a local path nor a repository"):
        fetch("org/other")


def test_gated_repository_asks_for_a_token(hub):
    hub.gated = True
    with pytest.raises(SetupError, match=r"gated.*HF_TOKEN"):
        fetch("org/model")


def test_unreachable_hub_suggests_a_local_file(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(deaf.getsockname()[1], monkeypatch)
        with pytest.raises(SetupError, match=r"Check the network.*local \.gguf"):
            fetch("org/model")
