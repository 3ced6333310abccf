"""Images in a prompt: a mark while it is text, and cells once it is tokens."""

import base64
import hashlib
import io
import itertools
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ferrule.core.errors import invalid
from ferrule.core.request import Message, Piece
from ferrule.engine.protocol import Outline, Tile
from ferrule.engine.vocabulary import BREAK, Vocabulary

_MARK = "\ud801"
"""A lone surrogate, which no caller can send."""


class Picture(NamedTuple):
    data: bytes
    size: tuple[int, int]


def pictures_in(messages: list[Message]) -> list[Picture]:
    from PIL import Image

    urls = (attachment.url for message in messages for attachment in message.attachments)
    found = (base64.b64decode(url.partition(",")[2]) for url in urls)
    return [Picture(data, Image.open(io.BytesIO(data)).size) for data in found]


def marked(messages: list[Message]) -> list[Message]:
    numbers = itertools.count()

    def text(piece: Piece) -> str:
        return piece if isinstance(piece, str) else f"{_MARK}{next(numbers)}{_MARK}"

    return [
        replace(m, text="".join(map(text, m.pieces)), attachments=[]) if m.attachments else m
        for m in messages
    ]


def encode(
    text: str, shown: list[tuple[Picture, Outline]], vocabulary: Vocabulary
) -> tuple[list[int], list[Tile]]:
    first, *rest = text.split(_MARK)
    tokens, tiles = vocabulary.encode_prompt(first), []
    for mark, after in zip(rest[::2], rest[1::2], strict=True):
        picture, outline = shown[number := int(mark.replace(BREAK, ""))]
        tiles += [replace(t, start=t.start + len(tokens), picture=number) for t in outline.tiles]
        tokens += _cells(picture, outline) + vocabulary.encode_prompt(after, starts=False)
    if len({tile.picture for tile in tiles}) < len(shown):
        raise invalid("The model's chat template leaves out a message with an image", "messages")
    return tokens, tiles


def _cells(picture: Picture, outline: Outline) -> list[int]:
    """Equal only for equal pictures, so that the prefix cache can compare them like tokens."""
    digest = hashlib.shake_128(picture.data).digest(4 * len(outline.tokens))
    cells = np.frombuffer(digest, np.int32) | np.int32(-(2**31))
    return [token if token >= 0 else int(c) for token, c in zip(outline.tokens, cells, strict=True)]
