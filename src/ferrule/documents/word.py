"""A DOCX file's text in order, with its tables, headers and notes."""

import io
import re
import zipfile
import zlib
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ferrule.core.errors import invalid, too_large

_BODY = re.compile(r"word/document\d*\.xml")
_PARTS = [re.compile(r"word/header\d*\.xml"), _BODY]
_PARTS.append(re.compile(r"word/(footer\d*|footnotes|endnotes)\.xml"))
_UNSEEN = {"del", "moveFrom", "Fallback", "tabs", "instrText"}
_PICTURE = "[A picture, not shown]"
_MARKS = {
    "tab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "numPr": "- ",
    "blip": _PICTURE,
}


def read_word(data: bytes, most_bytes: int) -> str:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        parts = [
            f for pattern in _PARTS for f in archive.infolist() if pattern.fullmatch(f.filename)
        ]
        if not any(_BODY.fullmatch(part.filename) for part in parts):
            raise invalid("it is a ZIP archive, and no DOCX. PDF, DOCX and text can be read")
        if sum(part.file_size for part in parts) > most_bytes:
            raise too_large(f"it unpacks to more than {most_bytes} bytes", "body_bytes")
        texts = (_text(ElementTree.parse(archive.open(part)).getroot()).strip() for part in parts)
        text = "\n\n".join(filter(None, dict.fromkeys(texts)))
    except (zipfile.BadZipFile, zlib.error, SyntaxError, RuntimeError, EOFError, OSError) as error:
        raise invalid(f"the DOCX is damaged: {error}") from None
    if text and not text.replace(_PICTURE, "").strip():
        raise invalid("the DOCX holds only pictures. Send them as images")
    return text


def _text(element: Element) -> str:
    name = element.tag.rpartition("}")[2]
    if name in _UNSEEN or name in _MARKS:
        return _MARKS.get(name, "")
    if name == "t":
        return element.text or ""
    inner = "".join(map(_text, element))
    if name == "tc":
        spans = element.find("{*}tcPr/{*}gridSpan")
        width = min(64, int(next(iter(spans.attrib.values()), 1))) if spans is not None else 1
        return f" {' '.join(inner.split())} " + "|" * width
    return f"|{inner}\n" if name == "tr" else f"{inner}\n" if name == "p" else inner
