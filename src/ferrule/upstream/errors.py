"""What a caller is told when an upstream fails: never its address, its key or a prompt."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from ferrule.core.errors import ApiError, overloaded, too_long
from ferrule.upstream.replica import Replica

_REFUSALS = (400, 413, 422)
_QUOTED = 24
_SECRET = re.compile(r"(?i:bearer)\s+\S+|\b(?:sk|hf|fk)[-_][\w*.-]{6,}|\w+://\S+")
_OVERFLOW = re.compile(r"context (?:length|size|window)|max_model_len|prompt is too long", re.I)
_SYSTEM = re.compile(r"system message must|roles must alternate|role '?system'? after", re.I)
_MAXIMUM = re.compile(r"(?:context (?:length|size)(?: is| of)? \(?|> )(\d+)")
_SIZE = re.compile(r"(?:input|request) \((\d+) tokens|(\d+) (?:input tokens|in the messages)")


class MisplacedSystem(ApiError):
    """The upstream's template does not take the conversation's system turns."""


def upstream_error(status: int | None, reply: bytes, sent: bytes, replica: Replica) -> ApiError:
    """An error within a stream has no status but what it says itself."""
    found = _innermost(reply)
    if status is None:
        status = code if isinstance(code := found.get("code"), int) else 500
    if status in (429, 503):
        return overloaded("The upstream is overloaded")
    if _SYSTEM.search(str(found.get("message"))):
        return MisplacedSystem(400, "The upstream's chat template refuses this order of roles")
    if status not in _REFUSALS:
        return ApiError(504 if status == 504 else 502, f"The upstream failed with status {status}")
    reason = _scrubbed(str(found.get("message") or found.get("detail") or status), sent, replica)
    if not _OVERFLOW.search(reason):
        return ApiError(400, f"The upstream refused the request: {reason}")
    size, maximum = _SIZE.search(reason), _MAXIMUM.search(reason)
    if size and maximum and (tokens := int(size[1] or size[2])) >= int(maximum[1]):
        return too_long(tokens, int(maximum[1]) - (tokens == int(maximum[1])))
    return ApiError(400, f"prompt is too long: {reason}", "context_length_exceeded")


def _innermost(reply: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        body = msgspec.json.decode(reply, type=dict[str, Any])
        error = body.get("error") or body
        return error if isinstance(error, dict) else {"message": error}
    return {}


def _scrubbed(text: str, sent: bytes, replica: Replica) -> str:
    for secret in filter(None, [replica.key, replica.url.split("/")[2]]):
        text = text.replace(secret, "***")
    text = _SECRET.sub("***", text[:2000]).partition("'input':")[0][:300]
    # An echo of the request could show a house model's instructions.
    starts = range(0, len(text) - _QUOTED + 1, _QUOTED // 4)
    echo = next((at for at in starts if text[at : at + _QUOTED].encode() in sent), None)
    return text if echo is None else f"{text[: max(0, echo - _QUOTED // 4)]}..."
