import io
import socket
import zipfile

import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from ferrule.pipeline.fetching import is_public
from tests.support.samples import DIALECTS, asking, part, pdf, printed, saved, word
from tests.support.scripted import ScriptedBackend
from tests.support.threads import app_in_thread

CHAT = DIALECTS[0]


@pytest.fixture(scope="module")
def _seeing(tmp_path_factory):
    backend = ScriptedBackend()
    backend.sees = True
    with app_in_thread(
        tmp_path_factory.mktemp("seeing"), {"m": backend}, fetch_urls=True
    ) as served:
        yield served


def send(client, data, media_type="text/plain", dialect=CHAT):
    return client.http.post(f"/v1/{dialect}", json=asking(dialect, part(dialect, data, media_type)))


def zipped(name, content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


def filled_form():
    canvas = Canvas(out := io.BytesIO())
    canvas.drawString(70, 750, "Name")
    canvas.acroForm.textfield(name="name", value="Ada", x=70, y=700)
    canvas.showPage()
    canvas.save()
    return out.getvalue()


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("data", "media_type", "text"),
    [
        (pdf("One\nTwo", "", "Three"), "application/pdf", "One\nTwo\n\nThree"),
        (filled_form(), "application/pdf", "Name\nAda"),
        (word("Top", [["a", "b"], ["", "d"]], "End", header="Head"), "application/octet-stream",
         "Head\n\nTop\n| a | b |\n|  | d |\nEnd"),
        ("\ufeffимя;龘\r\n".encode(), "text/csv", "имя;龘\r\n"),
        ("café".encode("cp1252"), "text/plain;charset=windows-1252", "café"),
    ],
    ids=["pdf", "form", "docx", "csv", "charset"],
)  # fmt: skip
def test_a_file_becomes_text_in_its_place(client, backend, dialect, data, media_type, text):
    assert send(client, data, media_type, dialect).status_code == 200
    assert backend.jobs[0].request.messages[0].text.endswith(f":\n{text}\n\nRead this.")


REFUSALS = {
    "encrypted": (pdf("a", encrypt="secret"), "application/pdf", 400),
    "PDF is damaged": (pdf("a")[:300], "application/pdf", 400),
    "scanned pages (2, 4)": (pdf("a", printed("B"), "c", printed("D")), "application/pdf", 400),
    "1000 pages": (pdf(*[""] * 1001), "application/pdf", 413),
    "DOCX is damaged": (word("a")[:2000], "application/zip", 400),
    "unpacks to more": (zipped("word/document.xml", b" " * 2**26), "application/zip", 413),
    "no DOCX": (zipped("xl/workbook.xml", "<a/>"), "application/zip", 400),
    "old Office": (b"\xd0\xcf\x11\xe0" + bytes(99), "application/msword", 400),
    "text in UTF-8": ("café".encode("utf-16-le")[:6], "text/plain", 400),
    "binary byte 0": (b"a,b\0", "text/csv", 400),
    "no vision": (saved(printed("A")), "application/octet-stream", 400),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(client, cause):
    data, media_type, status = REFUSALS[cause]
    reply = send(client, data, media_type)
    assert reply.status_code == status
    assert cause in reply.json()["error"]["message"]
    assert client.charges() == []


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (saved(Image.new("1", (9000, 9000))), 413, "image_pixels"),
        (saved(printed("A"))[:500], 400, "damaged"),
        (saved(printed("A"), "BMP"), 400, "not a PNG"),
    ],
    ids=["bomb", "cut", "other"],
)
def test_a_bad_image_is_refused_with_the_cause(_seeing, data, status, cause):
    reply = send(_seeing.customer(), data, "image/png")
    assert (reply.status_code, cause in reply.text) == (status, True)


def by_url(dialect, url):
    return {
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_file", "file_url": url},
        "messages": {"type": "document", "source": {"type": "url", "url": url}},
    }[dialect]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_url_to_this_machine_is_never_opened(client, _seeing, dialect):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for customer in (client, _seeing.customer()):
            for host in ("127.0.0.1", "localhost"):
                attached = by_url(dialect, f"http://{host}:{listener.getsockname()[1]}/a")
                reply = customer.http.post(f"/v1/{dialect}", json=asking(dialect, attached))
                assert reply.status_code == 400
        assert "public address" in reply.text
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_only_public_addresses_pass():
    private = """127.0.0.1 127.1 2130706433 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.169.254
        100.64.0.1 224.0.0.1 255.255.255.255 192.0.0.192 ::1 :: fe80::1 fd00::1 ff0e::1
        ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001:0:a00:1:: ::10.0.0.1 name"""
    assert not any(map(is_public, private.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1"]))
