"""What every route needs: its services, its caller, its body and a JSON reply."""

from collections.abc import Mapping
from typing import Any, cast
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ferrule.core.backend import Prompt
from ferrule.core.errors import ApiError, too_large
from ferrule.core.record import Record
from ferrule.dialects.wire import encode
from ferrule.server.nesting import check_nesting
from ferrule.server.services import Services
from ferrule.store.keys import Caller

_IGNORED_BYTES = 1024


def services(http: Request) -> Services:
    return cast(Services, http.scope["state"]["services"])


def can_search(http: Request) -> bool:
    return services(http).config.search is not None


def record(http: Request) -> Record:
    return cast(Record, http.scope["record"])


async def authenticate(http: Request) -> Caller:
    scheme, _, bearer = http.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    key = http.headers.get("x-api-key", "").strip() or bearer
    keys = services(http).store.keys
    try:
        caller = await keys.authenticate(key)
    except ApiError as error:
        # Some clients send both headers, and a placeholder in one of them.
        if error.status != 401 or bearer in ("", key):
            raise
        caller = await keys.authenticate(bearer)
    record(http).account, record(http).key = caller.name, caller.key
    return caller


async def read_body(http: Request) -> bytes:
    limits = services(http).config.limits
    size, chunks = 0, []
    async for chunk in http.stream():
        size += len(chunk)
        if size > limits.body_bytes:
            raise too_large(f"The body is larger than {limits.body_bytes} bytes", "body_bytes")
        chunks.append(chunk)
    body = b"".join(chunks).removeprefix(b"\xef\xbb\xbf")
    await check_nesting(body, limits.json_depth)
    return body


def json_reply(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(content), status, headers, "application/json")


def count_reply(prompt: Prompt, **fields: str) -> Response:
    content = {**fields, "input_tokens": prompt.tokens}
    if prompt.tokens == prompt.most:
        return json_reply(content)
    return json_reply(content | {"estimate": True}, headers={"x-ferrule-estimate": "true"})


class Ignoring(Response):
    """A reply whose `x-ferrule-ignored` header names the tools that were skipped."""

    def __init__(self, names: list[str], reply: Response) -> None:
        quoted = (quote(name[:_IGNORED_BYTES]) for name in dict.fromkeys(names[:_IGNORED_BYTES]))
        self._header = b"x-ferrule-ignored", ", ".join(quoted).encode()[:_IGNORED_BYTES]
        self._reply = reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], self._header]
            await send(message)

        await self._reply(scope, receive, marked)
