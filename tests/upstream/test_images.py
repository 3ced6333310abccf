import base64
import io

import pytest
from PIL import Image

from tests.support.samples import DIALECTS, asking, part, pdf, printed, saved
from tests.support.served import user


def shown(upstream, turn=0):
    content = upstream.requests[-1]["messages"][turn]["content"]
    urls = (piece["image_url"]["url"] for piece in content if "image_url" in piece)
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def send(client, data, media_type="image/png", dialect=DIALECTS[0], model="seer"):
    body = asking(dialect, part(dialect, data, media_type), model=model)
    return client.http.post(f"/v1/{dialect}", json=body)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_image_is_passed_on_in_its_place_or_refused(client, upstream, dialect):
    data = saved(Image.new("RGB", (8, 8), "red"))
    assert send(client, data, dialect=dialect).status_code == 200
    image, text = upstream.requests[0]["messages"][0]["content"]
    assert (image, text["text"]) == (part(DIALECTS[0], data, "image/png"), "Read this.")
    refusal = send(client, data, dialect=dialect, model="plain")
    assert (refusal.status_code, "no vision" in refusal.text) == (400, True)


@pytest.mark.parametrize(
    ("image", "form", "colour"),
    [
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("RGBA", (8, 8), (0, 0, 255, 255)), "WEBP", (0, 0, 255)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("RGB", (8, 8), (0, 255, 0)), "GIF", (0, 255, 0)),
        (Image.new("I;16", (8, 8), 32768), "PNG", (128, 128, 128)),
    ],
)
def test_every_kind_of_image_arrives_as_opaque_rgb(client, upstream, image, form, colour):
    send(client, saved(image, form))
    assert shown(upstream)[0].getpixel((4, 4)) == pytest.approx(colour, abs=4)


def test_a_photo_is_turned_upright_and_a_huge_one_scaled(client, upstream):
    exif = Image.Exif()
    exif[0x0112] = 6
    send(client, saved(Image.new("RGB", (4096, 2048)), "JPEG", exif=exif))
    [image] = shown(upstream)
    assert (image.size, image.getexif()) == ((1448, 2896), {})


def test_a_scanned_page_goes_as_an_image_between_the_others(client, upstream):
    send(client, pdf("First", printed("SCAN"), "Third"), "application/pdf")
    content = upstream.requests[0]["messages"][0]["content"]
    texts = [piece.get("text", "").split() for piece in content]
    assert texts == [["File", "a:", "First"], [], ["Third", "Read", "this."]]


def test_a_tool_s_image_follows_the_results_as_the_user_s(client, upstream):
    image = part("messages", saved(Image.new("RGB", (8, 8))), "image/png")
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [image]}
    messages = [*user("Look"), {"role": "assistant", "content": [call]}, *user([result])]
    client.anthropic.messages.create(model="seer", max_tokens=9, messages=messages)
    assert [turn["role"] for turn in upstream.requests[0]["messages"]][2:] == ["tool", "user"]
    assert len(shown(upstream, 3)) == 1
