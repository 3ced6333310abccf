"""An image as any model can take it: upright, opaque, RGB and of bounded size."""

import base64
import io
import math
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

from ferrule.core.errors import invalid, too_large
from ferrule.core.request import Attachment

_FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_MOST_SHOWN = 2048 * 2048
_ORIENTATION = 0x0112

Image.MAX_IMAGE_PIXELS = None  # Ferrule's own limit applies, with its own message.
warnings.filterwarnings("ignore", module="PIL")


def is_image(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) or data[:4] + data[8:12] == b"RIFFWEBP"


def read_image(data: bytes, most_pixels: int) -> Attachment:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if (pixels := image.width * image.height) > most_pixels:
            raise too_large(f"it has more than {most_pixels} pixels", "image_pixels")
        image.load()
        plain = image.mode == "RGB" and not image.has_transparency_data and pixels <= _MOST_SHOWN
        if plain and image.format in ("PNG", "JPEG") and image.getexif().get(_ORIENTATION, 1) == 1:
            return _inline(data, image.format)
        return written(_opaque(ImageOps.exif_transpose(image)), image.format in ("JPEG", "MPO"))
    except UnidentifiedImageError:
        raise invalid("it is not a PNG, JPEG, WebP or GIF image") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise invalid(f"the image is damaged: {error}") from None


def written(image: Image.Image, lossy: bool) -> Attachment:
    if (scale := math.sqrt(_MOST_SHOWN / (image.width * image.height))) < 1:
        size = max(1, int(image.width * scale)), max(1, int(image.height * scale))
        image = image.resize(size, reducing_gap=2)
    form, out = "JPEG" if lossy else "PNG", io.BytesIO()
    image.save(out, form, quality=92, compress_level=1, exif=b"", icc_profile=None)
    return _inline(out.getvalue(), form)


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = image.point(lambda value: value / 256)  # Converting would clip 16 bits to white.
    if not image.has_transparency_data:
        return image.convert("RGB")
    paper = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")


def _inline(data: bytes, form: str) -> Attachment:
    return Attachment(
        "image", f"data:image/{form.lower()};base64,{base64.b64encode(data).decode()}"
    )
