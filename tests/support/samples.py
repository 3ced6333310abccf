"""Pictures and documents that tests make, and each dialect's way of attaching one."""

import base64
import io

import docx
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from tests.support.served import user

DIALECTS = ["chat/completions", "responses", "messages"]


def saved(image, form="PNG", **options):
    image.save(out := io.BytesIO(), form, **options)
    return out.getvalue()


def printed(word):
    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).text((256, 256), word, "black", ImageFont.load_default(130), "mm")
    return image


def pdf(*pages, **options):
    """Each page is a text or an image."""
    canvas = Canvas(out := io.BytesIO(), **options)
    for page in pages:
        if isinstance(page, str):
            for number, line in enumerate(page.splitlines()):
                canvas.drawString(70, 750 - 20 * number, line)
        else:
            canvas.drawImage(ImageReader(page), 0, 0, 595, 842)
        canvas.showPage()
    canvas.save()
    return out.getvalue()


def word(*blocks, header=""):
    """Each block is a paragraph's text or a table's rows."""
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = header
    for block in blocks:
        if isinstance(block, str):
            document.add_paragraph(block)
            continue
        for row, texts in zip(
            document.add_table(len(block), len(block[0])).rows, block, strict=True
        ):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    document.save(out := io.BytesIO())
    return out.getvalue()


def part(dialect, data, media_type, name="a"):
    encoded, image = base64.b64encode(data).decode(), media_type.startswith("image/")
    url = f"data:{media_type};base64,{encoded}"
    if dialect == "messages":
        source = {"type": "base64", "media_type": media_type, "data": encoded}
        return {"type": "image" if image else "document", "source": source}
    file = {"file_data": url, "filename": name}
    if dialect == "responses":
        return {"type": "input_image", "image_url": url} if image else {"type": "input_file"} | file
    return (
        {"type": "image_url", "image_url": {"url": url}}
        if image
        else {"type": "file", "file": file}
    )


def asking(dialect, attached, text="Read this.", schema=None, **fields):
    """A request's body."""
    said = {"type": "input_text" if dialect == "responses" else "text", "text": text}
    fields["input" if dialect == "responses" else "messages"] = user([attached, said])
    form = {"type": "json_schema", "name": "answer", "schema": schema}
    forms = {
        "chat/completions": {"response_format": {"type": "json_schema", "json_schema": form}},
        "responses": {"text": {"format": form}},
        "messages": {"output_config": {"format": form}},
    }
    return fields | (forms[dialect] if schema else {})


def answer_of(reply):
    assert reply.status_code == 200, reply.text
    body = reply.json()
    if "choices" in body:
        return body["choices"][0]["message"]["content"]
    return (body["output"][-1] if "output" in body else body)["content"][-1]["text"]
