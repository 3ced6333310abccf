"""A PDF's pages in order: as text, or as images where they were scanned."""

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ferrule.config import Limits
from ferrule.core.errors import invalid, too_large
from ferrule.core.request import Piece
from ferrule.documents.images import written

_LONGER_SIDE = 1600
_STAMP = 100
"""A scanner may print up to this many characters over a page."""
_DRAWN_TEXT = 50
"""A page with no text and this many shapes has its letters drawn as outlines."""


def read_pdf(data: bytes, sees: bool, limits: Limits) -> list[Piece]:
    try:
        document = pdfium.PdfDocument(data)
        if len(document) > limits.file_pages:
            raise too_large(f"it has more than {limits.file_pages} pages", "file_pages")
        if has_form := bool(document.get_formtype()):
            document.init_forms()
        texts = [_text(document, number, has_form) for number in range(len(document))]
        scanned = [number for number, text in enumerate(texts, start=1) if text is None]
        if scanned and not sees:
            pages = ", ".join(map(str, scanned[:30])) + ", ..." * (len(scanned) > 30)
            raise invalid(f"it has scanned pages ({pages}), and this model has no vision")
        if len(scanned) > limits.attachments:
            raise too_large(f"it has more than {limits.attachments} scanned pages", "attachments")
        return [_picture(document[n]) if text is None else text for n, text in enumerate(texts)]
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise invalid(f"the PDF is {'encrypted' if locked else 'damaged'}") from None


def _text(document: pdfium.PdfDocument, number: int, has_form: bool) -> str | None:
    """None if the page has to be looked at."""
    if has_form:
        # What is filled in becomes part of the page.
        page = document[number]
        page.flatten()
        page.close()
    page = document[number]
    text = str(page.get_textpage().get_text_bounded()).replace("\r\n", "\n").strip()
    if len(text) > _STAMP:
        return text
    objects = list(page.get_objects())
    boxes = [item.get_bounds() for item in objects if item.type == raw.FPDF_PAGEOBJ_IMAGE]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    pictured = covered > page.get_width() * page.get_height() / 2
    return None if pictured or (not text and (boxes or len(objects) > _DRAWN_TEXT)) else text


def _picture(page: pdfium.PdfPage) -> Piece:
    bitmap = page.render(scale=_LONGER_SIDE / max(page.get_size()))
    return written(bitmap.to_pil().convert("RGB"), lossy=True)
