import json
import subprocess
import threading

import pytest

from ferrule.core.errors import ApiError, overloaded
from tests.support.command import FERRULE, ferrule
from tests.support.samples import pdf
from tests.support.served import eventually

RECORD = ['{\n  "n": 1.10\n}']


@pytest.fixture
def folder(tmp_path, backend):
    backend.will(RECORD)
    (tmp_path / "schema.json").write_text('{"type": "object"}', encoding="utf-8-sig")
    return tmp_path


def arguments(client, *more):
    where = ["--url", client.served.url, "--key", client.key]
    return ["extract", "--schema", "schema.json", "--out", "out.jsonl", *where, *more]


def write(folder, lines):
    (folder / "in.jsonl").write_text("".join(f"{json.dumps(line)}\r\n" for line in lines))


def ids(path):
    return sorted(json.loads(line)["id"] for line in path.read_text().splitlines())


def test_files_and_lines_become_records_once(client, backend, folder):
    (folder / "a.PDF").write_bytes(pdf("Invoice 17"))
    write(folder, [{"id": 7, "text": "seven"}, "same", "same"])
    assert ferrule(*arguments(client, "."), cwd=folder).returncode == 0
    assert '{"id":"a.PDF","record":{"n":1.10}}\n' in (folder / "out.jsonl").read_text()
    texts = sorted(job.request.messages[-1].text for job in backend.jobs)
    assert "Invoice 17" in texts[0] and texts[1:] == ["same", "same", "seven"]
    write(folder, ["new", "same", {"id": 7, "text": "seven"}, "same"])
    again = ferrule(*arguments(client, folder / "in.jsonl", "./a.PDF"), cwd=folder)
    assert "1 extracted, 4 done before" in again.stderr
    assert len(set(ids(folder / "out.jsonl"))) == len(backend.jobs) == 5


def test_a_killed_run_neither_repeats_nor_loses_a_record(client, backend, folder):
    write(folder, [{"id": f"{n:02}", "text": f"note {n}"} for n in range(20)])
    backend.will(*[RECORD] * 8, [gate := threading.Event(), *RECORD])
    out, command = folder / "out.jsonl", arguments(client, "in.jsonl", "--concurrency", "4")
    with subprocess.Popen([*FERRULE, *command], cwd=folder, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: len(backend.limits) == 12)
        assert "Another run" in ferrule(*command, cwd=folder).stderr
        process.kill()
    gate.set()
    assert len(ids(out)) == 8
    out.write_text(out.read_text() + '{"id":"19","rec')
    assert ferrule(*command, cwd=folder).returncode == 0
    assert ids(out) == [f"{n:02}" for n in range(20)]
    assert len(backend.limits) == 24


def test_a_busy_server_is_waited_for(server, backend, folder):
    write(folder, [f"note {n}" for n in range(6)])
    backend.will([overloaded("The queue is full")], [ApiError(502, "Gone")], RECORD)
    assert ferrule(*arguments(server.customer(9000), "in.jsonl"), cwd=folder).returncode == 0
    assert len(ids(folder / "out.jsonl")) == 6


def test_failures_are_listed_and_tried_again(client, backend, folder):
    write(folder, [{"id": "cut", "body": "a"}, {"id": "fine", "body": "b"}])
    backend.will(["{", " ", " ", "}"], RECORD)
    command = arguments(
        client, "in.jsonl", "--field", "body", "--max-tokens", 2, "--concurrency", 1
    )
    assert ferrule(*command, cwd=folder).returncode == 1
    assert (ids(folder / "out.failures.jsonl"), ids(folder / "out.jsonl")) == (["cut"], ["fine"])
    assert ferrule(*command, cwd=folder).returncode == 0
    assert not (folder / "out.failures.jsonl").exists()


@pytest.mark.parametrize(
    ("file", "content", "more", "said"),
    [
        ("in.jsonl", '"a"\n{oops', [], "line 2"),
        ("in.jsonl", '{"id": 1}\n{"id": 1}', [], "the id 1"),
        ("out.jsonl", "my own notes", [], "no record"),
        ("schema.json", '{"type": 5}', [], "Invalid schema"),
        ("in.jsonl", '"a"', ["--key", "wrong"], "API key"),
        ("in.jsonl", '"a"', ["--model", "nothing"], "unknown model"),
    ],
)
def test_what_would_spoil_every_record_stops_the_run(client, folder, file, content, more, said):
    write(folder, ["a"])
    (folder / file).write_text(content)
    done = ferrule(*arguments(client, "in.jsonl", *more), cwd=folder)
    assert done.returncode == 1 and said in done.stderr and "Traceback" not in done.stderr
    assert (folder / file).read_text() == content
