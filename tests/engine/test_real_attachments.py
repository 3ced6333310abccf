"""Real models read the pictures and documents that the tests draw."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.support.command import VISION, serving
from tests.support.samples import DIALECTS, answer_of, asking, part, pdf, printed, saved, word

CHAT = DIALECTS[0]
COUNTERS = dict(zip(DIALECTS, ["count_tokens", "input_tokens", "count_tokens"], strict=True))


def record(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


COLOUR = "What colour is this image?", record(colour={"enum": ["red", "green", "blue", "white"]})
WORD = "Which word is written here?", record(word={"type": "string", "maxLength": 20})
INVOICE = record(vendor={"type": "string"}, total={"type": "number"})


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("vision"), "--model", VISION) as served:
        yield served


def flat(colour):
    return Image.new("RGB", (300, 200), colour)


def ask(customer, data, question, dialect=CHAT, media_type="image/png"):
    body = asking(dialect, part(dialect, data, media_type), *question)
    return json.loads(answer_of(customer.http.post(f"/v1/{dialect}", json=body)))


@pytest.mark.parametrize(
    ("dialect", "colour", "text"),
    list(zip(DIALECTS, ["red", "green", "blue"], ["HOUSE", "TIGER", "LEMON"], strict=True)),
)
def test_a_picture_fills_a_schema_and_is_billed_as_counted(seeing, dialect, colour, text):
    customer, picture = seeing.customer(), saved(printed(text))
    assert ask(customer, picture, WORD, dialect)["word"].upper() == text
    assert ask(customer, saved(flat(colour)), COLOUR, dialect) == {"colour": colour}
    body = asking(dialect, part(dialect, picture, "image/png"), *WORD)
    counted = customer.http.post(f"/v1/{dialect}/{COUNTERS[dialect]}", json=body).json()
    assert counted["input_tokens"] == customer.charges()[0]["input_tokens"] > 64


def test_pictures_are_batched_and_cached_by_their_content(seeing):
    customer, colours = seeing.customer(), ["red", "blue", "green"]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(2):
            answers = pool.map(lambda name: ask(customer, saved(flat(name)), COLOUR), colours)
            assert [answer["colour"] for answer in answers] == colours
    cached = [row["cached_tokens"] > 64 for row in customer.http.get("/v1/usage").json()["data"]]
    assert cached == [True] * 3 + [False] * 3


def test_a_photo_is_turned_upright(seeing):
    (exif := Image.Exif())[0x0112] = 3
    photo = saved(printed("RIVER").rotate(180).convert("CMYK"), "JPEG", exif=exif)
    assert ask(seeing.customer(), photo, WORD, CHAT, "image/jpeg")["word"].upper() == "RIVER"


def test_a_scanned_page_is_looked_at(seeing):
    found = ask(seeing.customer(), pdf(printed("APPLE")), WORD, CHAT, "application/pdf")
    assert found["word"].upper() == "APPLE"


def test_a_picture_may_lead_to_a_call(seeing):
    tools = [{"type": "function", "function": {"name": "paint", "parameters": COLOUR[1]}}]
    attached = part(CHAT, saved(flat("blue")), "image/png")
    choice = {"type": "function", "function": {"name": "paint"}}
    reply = seeing.customer().chat(
        **asking(CHAT, attached, COLOUR[0]), tools=tools, tool_choice=choice
    )
    [call] = reply.choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"colour": "blue"}


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_a_sliver_is_answered_and_a_typed_marker_stays_text(seeing, size):
    attached = part(CHAT, saved(Image.new("RGB", size)), "image/png")
    reply = seeing.customer().chat(**asking(CHAT, attached, "<__media__><image>"), max_tokens=1)
    assert reply.usage.completion_tokens == 1


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (pdf("Invoice\nVendor: Northwind\nTotal: 412.5"), "application/pdf"),
        (word("Invoice", [["Vendor", "Northwind"], ["Total", "412.5"]]), "application/zip"),
    ],
    ids=["pdf", "docx"],
)
def test_a_text_model_extracts_a_record_from_a_document(real, dialect, data, media_type):
    found = ask(real, data, ("Extract the invoice as JSON.", INVOICE), dialect, media_type)
    assert found == {"vendor": "Northwind", "total": 412.5}
