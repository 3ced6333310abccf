"""Turning a request's files into text and its images into plain ones, away from the event loop."""

import hashlib

from cachetools import LRUCache
from msgspec.structs import replace

from ferrule.config import Config
from ferrule.core.errors import ApiError, invalid, too_large
from ferrule.core.isolation import Helpers
from ferrule.core.request import Attachment, Message, Piece
from ferrule.documents.reading import read
from ferrule.pipeline.fetching import fetch

_CACHE_BYTES = 64 * 2**20
_MOST_FETCHED = 20


def _weight(pieces: list[Piece]) -> int:
    return 512 + sum(len(piece if isinstance(piece, str) else piece.url) for piece in pieces)


class Attachments:
    def __init__(self, helpers: Helpers, config: Config) -> None:
        self._helpers = helpers
        self._limits = config.limits
        self._fetches = config.fetch_urls
        # A conversation sends the same files on every turn.
        self._known: LRUCache[object, list[Piece]] = LRUCache(_CACHE_BYTES, _weight)

    async def resolved(self, messages: list[Message], account: int, sees: bool) -> list[Message]:
        attached = [attachment for message in messages for attachment in message.attachments]
        if not attached:
            return messages
        if len(attached) > (most := self._limits.attachments):
            raise too_large(f"There are more than {most} images and files", "attachments")
        if self._fetches and sum(not _is_inline(a) for a in attached) > _MOST_FETCHED:
            raise invalid(f"At most {_MOST_FETCHED} URLs are fetched for a request", "messages")
        found, room = [], 2 * self._limits.body_bytes
        for message in messages:
            pieces: list[Piece] = []
            for piece in message.pieces:
                shown = await self._shown(piece, message, account, sees)
                if (room := room - _weight(shown) + 512) < 0:
                    raise too_large("The files come to over twice the largest body", "body_bytes")
                pieces += shown
            found.append(message.saying(pieces))
        return found

    async def _shown(self, piece: Piece, message: Message, account: int, sees: bool) -> list[Piece]:
        if isinstance(piece, str):
            return [piece]
        try:
            if piece.kind == "image" and message.role not in ("user", "tool"):
                raise invalid("only a user or a tool can show one")
            return await self._read(piece, account, sees and message.role in ("user", "tool"))
        except ApiError as error:
            if message.role == "tool":
                # The client sends a result again on every turn, so a refusal would be for ever.
                return [f"[The tool's {piece.kind} is left out: {error.message}.]"]
            what = f"{piece.kind} {piece.name[:200]}".strip()
            said = f"The {what} cannot be read: {error.message}"
            raise ApiError(error.status, said, error.code, "messages") from None

    async def _read(self, attachment: Attachment, account: int, sees: bool) -> list[Piece]:
        if attachment.kind == "image" and not sees:
            raise invalid("this model has no vision")
        if not _is_inline(attachment):
            if not self._fetches:
                raise invalid("only inline data is accepted, as fetch_urls is off")
            attachment = replace(
                attachment, url=await fetch(attachment.url, self._limits.body_bytes)
            )
        digest = hashlib.sha256(attachment.url.encode()).digest()
        key = account, sees, attachment.kind, attachment.name, digest
        if (pieces := self._known.get(key)) is None:
            pieces = await self._parse(attachment, sees)
            if _weight(pieces) < _CACHE_BYTES:
                self._known[key] = pieces
        return pieces

    async def _parse(self, attachment: Attachment, sees: bool) -> list[Piece]:
        limits = self._limits
        try:
            return await self._helpers.run(limits.file_seconds, read, attachment, sees, limits)
        except TimeoutError:
            raise too_large(f"it takes over {limits.file_seconds:g} s", "file_seconds") from None
        except MemoryError:
            raise too_large("it needs too much memory", "file_memory_mb") from None
        except ApiError:
            raise
        # Parsers raise all manner of errors on damaged input, or crash.
        except Exception:
            raise invalid("it is damaged, or too complex") from None


def _is_inline(attachment: Attachment) -> bool:
    return attachment.url[:5].lower() == "data:"
