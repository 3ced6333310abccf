"""From an attachment's bytes to what a model reads. The content decides the type, not the name."""

import binascii
import re
from urllib.parse import unquote_to_bytes

from ferrule.config import Limits
from ferrule.core.errors import ApiError, invalid
from ferrule.core.request import Attachment, Piece

_OFFICE = b"\xd0\xcf\x11\xe0"
_CHARSET = re.compile(r";\s*charset=\"?([\w-]+)", re.I)
_BINARY = re.compile(r"[\0-\x06]")


def read(attachment: Attachment, sees: bool, limits: Limits) -> list[Piece]:
    # Imported here, so that the server's own processes never load these libraries.
    from ferrule.documents import images, pdf, word

    head, data = _payload(attachment.url)
    if attachment.kind == "image" or images.is_image(data):
        if not sees:
            raise invalid("this model has no vision")
        return [images.read_image(data, limits.image_pixels)]
    said = f"{head};{attachment.name};".lower()
    if data.lstrip().startswith(b"%PDF-") or "/pdf;" in said or ".pdf;" in said:
        content = pdf.read_pdf(data, sees, limits)
    elif data.startswith(b"PK\x03\x04"):
        content = [word.read_word(data, limits.body_bytes)]
    elif data.startswith(_OFFICE):
        raise invalid("it is an encrypted or an old Office file. Send a plain DOCX or a PDF")
    elif "wordprocessingml" in said or ".docx;" in said:
        raise invalid("the DOCX is damaged: it is not a ZIP archive")
    else:
        content = [_text(data, head)]
    return [f"File {attachment.name}:" if attachment.name else "File:", *content, ""]


def _payload(url: str) -> tuple[str, bytes]:
    head, _, data = url.partition(",")
    if not head.lower().endswith(";base64"):
        return head, unquote_to_bytes(data)
    try:
        bare = "".join(data.split()).replace("-", "+").replace("_", "/").rstrip("=")
        return head, binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True)
    except ValueError:
        raise invalid("its data is not base64") from None


def _text(data: bytes, head: str) -> str:
    charset = named[1] if (named := _CHARSET.search(head)) else "UTF-8"
    try:
        text = data.decode(charset).removeprefix("\ufeff")
    except (ValueError, LookupError) as error:
        raise _not_text(charset, str(error)) from None
    if found := _BINARY.search(text):
        raise _not_text(charset, f"character {found.end()} is the binary byte {ord(found[0])}")
    return text


def _not_text(charset: str, cause: str) -> ApiError:
    return invalid(
        f"it is not a PDF, a DOCX, an image or text in {charset} ({cause}). "
        "For text in another encoding, name that as the media type's charset"
    )
